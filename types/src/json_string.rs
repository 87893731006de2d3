//! JSON's strings: putting text in quotes, and taking it out of them.

use std::borrow::Cow;
use std::fmt::Write;

/// Writes a JSON string with the escapes of Java's Jackson, and those of any character for which `escapes` holds.
pub fn write_java_string(text: &str, escapes: impl Fn(char) -> bool, out: &mut String) {
    out.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ if character < ' ' || escapes(character) => {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    let _ = write!(out, "\\u{unit:04X}");
                }
            }
            _ => out.push(character),
        }
    }
    out.push('"');
}

/// A JSON string's contents, or any other JSON as it is.
pub fn unquote(json: &str) -> Cow<'_, str> {
    serde_json::from_str::<String>(json).map_or(json.into(), Cow::Owned)
}
