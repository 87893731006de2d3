//! What people and programs add to JSON: comments, fences, trailing commas, and Python's `NaN` and
//! `Infinity`.
//!
//! Only text that is not standard JSON comes here.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

/// What is `kept` is matched only so that nothing inside it is: a string, or a mistake that looks like the
/// rest.
static LOOSE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?mx-u)
        (?<kept> "(?: [^"\\\n] | \\. )*"? | [\[\{,] \s* , | (?: Infinity | NaN ) \s* : )
        | (?<number> -?Infinity | NaN )
        | , (?: \s | //.*\n | /\* [^*]* \*+ (?: [^/*] [^*]* \*+ )* / )* [\]\}]
        | //.* | /\* (?s:.)*? \*/ | ^ [\ \t]* \# .* | ^ ``` \w* \r? $"#;
    Regex::new(pattern).expect("invariant: the pattern is valid")
});

/// The same values in standard JSON.
pub fn to_standard(text: &str) -> String {
    let quoted = rewrite(text.as_bytes(), |number| [b"\"", number, b"\""].concat());
    String::from_utf8_lossy(&quoted).into_owned()
}

/// Standard JSON whose values start and end where those of `text` do.
pub fn to_outline(text: &[u8]) -> Cow<'_, [u8]> {
    rewrite(text, |number| vec![b'1'; number.len()])
}

/// Puts spaces for all else that is not standard.
fn rewrite(text: &[u8], number: fn(&[u8]) -> Vec<u8>) -> Cow<'_, [u8]> {
    let blank =
        |text: &[u8]| Vec::from_iter(text.iter().map(|byte| if *byte == b'\n' { b'\n' } else { b' ' }));
    LOOSE.replace_all(text, |found: &Captures| {
        let whole = &found[0];
        if found.name("kept").is_some() {
            return whole.to_vec();
        }
        if found.name("number").is_some() {
            return number(whole);
        }
        let mut spaces = blank(whole);
        if whole[0] == b',' {
            spaces[whole.len() - 1] = whole[whole.len() - 1];
        }
        spaces
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_stay_as_they_are() {
        let text = r#"{"a": "NaN,] // \"", /* c */ "b": [-Infinity, NaN,],} // d"#;
        let read: serde_json::Value = serde_json::from_str(&to_standard(text)).unwrap();
        assert_eq!(read, serde_json::json!({"a": "NaN,] // \"", "b": ["-Infinity", "NaN"]}));
        assert_eq!(to_outline(text.as_bytes()).len(), text.len());
    }

    #[test]
    fn a_mistake_stays_one() {
        for text in ["{,}", "[1,,]", "{NaN: 1}", "[1 /* 2 ]"] {
            assert_eq!(to_standard(text), text);
        }
    }
}
