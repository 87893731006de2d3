//! Users' text on its way to a screen or a spreadsheet, where it must stay text.

use std::borrow::Cow;

/// Spells out control characters, so that a value cannot break a table or command the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    spell_out(text, char::is_control)
}

/// The same for text that may have several lines, and tabs.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    spell_out(text, |character| character.is_control() && !matches!(character, '\n' | '\t'))
}

fn spell_out(text: &str, is_unsafe: impl Fn(char) -> bool) -> Cow<'_, str> {
    let spell = |character: char| match is_unsafe(character) {
        true => character.escape_default().to_string(),
        false => character.into(),
    };
    if text.contains(&is_unsafe) { text.chars().map(spell).collect() } else { text.into() }
}

/// Puts an apostrophe before the text from `start` on, if a spreadsheet would run that as a formula.
pub fn defuse(out: &mut String, start: usize) {
    if out[start..].trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n']) {
        out.insert(start, '\'');
    }
}
