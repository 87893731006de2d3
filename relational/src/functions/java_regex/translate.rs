//! From Java's syntax to that of the `regex` and `fancy-regex` crates. What is wrong is left for them to refuse.

use std::iter::Peekable;
use std::str::Chars;

const NO_LINE_END: &str = r"[^\n\r\x{85}\x{2028}\x{2029}]";
const BEFORE_LAST_LINE_END: &str = r"(?=(?:\r\n|(?<!\r)\n|[\r\x{85}\x{2028}\x{2029}])?\z)";
const BEFORE_LINE_END: &str = r"(?=\z|(?<!\r)\n|[\r\x{85}\x{2028}\x{2029}])";
const LINE_START: &str = r"(?:(?:\A|(?<=[\n\x{85}\x{2028}\x{2029}])|(?<=\r)(?!\n))(?!\z))";
const VERTICAL: &str = r"\n\x0B\f\r\x{85}\x{2028}\x{2029}";
const HORIZONTAL: &str = r"\t\x20\xA0\x{1680}\x{180E}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}";
/// The classes that are ASCII in Java.
const POSIX: [&str; 13] = [
    "Alnum", "Alpha", "ASCII", "Blank", "Cntrl", "Digit", "Graph", "Lower", "Print", "Punct", "Space",
    "Upper", "XDigit",
];

/// Which texts the linear form would get wrong.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum NeedsExact {
    #[default]
    Never,
    LastLineEnd,
    AnyLineEnd,
    Always,
}

/// One pattern for the `regex` crate, and for `fancy-regex`.
#[derive(Default)]
pub struct Forms {
    pub linear: String,
    pub exact: String,
    pub needs_exact: NeedsExact,
}

pub fn translate(pattern: &str) -> Forms {
    let mut translator = Translator {
        rest: pattern.chars().peekable(),
        forms: Forms::default(),
        flags: String::new(),
        outer_flags: Vec::new(),
    };
    while let Some(character) = translator.rest.next() {
        translator.element(character);
    }
    translator.forms
}

struct Translator<'a> {
    rest: Peekable<Chars<'a>>,
    forms: Forms,
    /// The letters of the flags that are on, here and in each enclosing group.
    flags: String,
    outer_flags: Vec<String>,
}

impl Translator<'_> {
    fn push(&mut self, both: &str) {
        self.push_each(both, both, NeedsExact::Never);
    }

    fn push_each(&mut self, linear: &str, exact: &str, needs_exact: NeedsExact) {
        self.forms.linear += linear;
        self.forms.exact += exact;
        self.forms.needs_exact = self.forms.needs_exact.max(needs_exact);
    }

    fn take_while(&mut self, test: impl Fn(&char) -> bool) -> String {
        std::iter::from_fn(|| self.rest.next_if(&test)).collect()
    }

    /// Translates what starts with this character, outside any class.
    fn element(&mut self, character: char) {
        let is_multiline = self.flags.contains('m');
        let is_unix = self.flags.contains('d');
        match character {
            _ if self.flags.contains('x') && character.is_ascii_whitespace() => {}
            '#' if self.flags.contains('x') => drop(self.take_while(|next| *next != '\n')),
            '\\' => self.escape(false),
            '[' => self.class(),
            '(' => self.group(),
            ')' => {
                self.flags = self.outer_flags.pop().unwrap_or_default();
                self.push(")");
            }
            '.' if self.flags.contains('s') => self.push("(?s:.)"),
            '.' => self.push(if is_unix { "." } else { NO_LINE_END }),
            '$' if is_multiline && is_unix => self.push("(?m:$)"),
            '$' if is_multiline => self.push_each(r"\z", BEFORE_LINE_END, NeedsExact::AnyLineEnd),
            '$' => self.end_of_text(),
            '^' if is_multiline && is_unix => {
                self.push_each(r"\A", r"(?:(?m:^)(?!\z))", NeedsExact::AnyLineEnd)
            }
            '^' if is_multiline => self.push_each(r"\A", LINE_START, NeedsExact::AnyLineEnd),
            '^' | '|' => self.push(character.encode_utf8(&mut [0; 4])),
            '*' | '+' | '?' | '{' => self.quantifier(character),
            _ => self.literal(character, false),
        }
    }

    fn end_of_text(&mut self) {
        let exact = if self.flags.contains('d') { r"(?=\n?\z)" } else { BEFORE_LAST_LINE_END };
        self.push_each(r"\z", exact, NeedsExact::LastLineEnd);
    }

    fn quantifier(&mut self, first: char) {
        let mut quantifier = String::from(first);
        if first == '{' {
            quantifier += &self.take_while(|next| next.is_ascii_digit() || *next == ',');
            quantifier.extend(self.rest.next_if_eq(&'}'));
        }
        quantifier.extend(self.rest.next_if_eq(&'?'));
        self.push(&quantifier);
        if self.rest.next_if_eq(&'+').is_some() {
            self.push_each("", "+", NeedsExact::Always);
        }
    }

    fn literal(&mut self, character: char, is_in_class: bool) {
        let ignores_ascii_case = self.flags.contains('i') && !self.flags.contains(['u', 'U']);
        match character {
            _ if character.is_ascii_alphanumeric() => self.push(character.encode_utf8(&mut [0; 4])),
            _ if ignores_ascii_case && !is_in_class && !character.is_ascii() => {
                self.push(&format!("(?-i:{character})"))
            }
            _ => self.push(&format!(r"\x{{{:X}}}", u32::from(character))),
        }
    }

    /// After its bracket. Only the flag for case is left to the crates.
    fn group(&mut self) {
        self.outer_flags.push(self.flags.clone());
        if self.rest.next_if_eq(&'?').is_none() {
            return self.push("(");
        }
        let letters = self.take_while(|next| "idmsuxU-".contains(*next));
        let Some(end) = self.rest.next_if(|next| matches!(next, ':' | ')')) else {
            let name = self.take_while(|next| next.is_ascii_alphanumeric() || "<=!".contains(*next));
            let closing = String::from_iter(self.rest.next_if_eq(&'>'));
            return self.push(&format!("(?{letters}{name}{closing}"));
        };
        let (on, off) = letters.split_once('-').unwrap_or((&letters, ""));
        self.flags += on;
        self.flags.retain(|flag| !off.contains(flag));
        self.outer_flags.pop_if(|_| end == ')');
        self.push(&format!("(?{}{end}", if self.flags.contains('i') { "i" } else { "-i" }));
    }

    /// After its bracket.
    fn class(&mut self) {
        let mut depth = 0;
        let mut next = Some('[');
        // Whether a dash here would join the character before it to the next.
        let mut may_start_range = false;
        let mut is_range_end = false;
        while let Some(character) = next {
            let follows_character = std::mem::take(&mut may_start_range);
            let ends_range = std::mem::take(&mut is_range_end);
            match character {
                '[' => {
                    depth += 1;
                    let opening = if self.rest.next_if_eq(&'^').is_some() { "[^" } else { "[" };
                    self.push(opening);
                    if self.rest.next_if_eq(&']').is_some() {
                        self.push(r"\]");
                    }
                }
                ']' => {
                    depth -= 1;
                    self.push("]");
                }
                '&' if self.rest.next_if_eq(&'&').is_some() => self.push("&&"),
                '-' if follows_character && !matches!(self.rest.peek(), Some(']' | '[')) => {
                    self.push("-");
                    is_range_end = true;
                }
                '\\' => {
                    may_start_range =
                        !ends_range && !self.rest.peek().is_some_and(|next| "dDwWsShHvVpP".contains(*next));
                    self.escape(true);
                }
                _ if self.flags.contains('x') && character.is_ascii_whitespace() => {}
                _ => {
                    may_start_range = !ends_range;
                    self.literal(character, true);
                }
            }
            next = if depth > 0 { self.rest.next() } else { None };
        }
    }

    /// After its backslash.
    fn escape(&mut self, is_in_class: bool) {
        let Some(letter) = self.rest.next() else { return self.push("\\") };
        let not = if letter.is_ascii_uppercase() { "^" } else { "" };
        match letter {
            'd' | 'D' | 'w' | 'W' | 's' | 'S' if self.flags.contains('U') => {
                self.push(&format!(r"\{letter}"))
            }
            'd' | 'D' => self.push(&format!("[{not}0-9]")),
            'w' | 'W' => self.push(&format!("[{not}0-9A-Za-z_]")),
            's' | 'S' => self.push(&format!(r"[{not}\t\n\x0B\f\r\x20]")),
            'v' | 'V' => self.push(&format!("[{not}{VERTICAL}]")),
            'h' | 'H' => self.push(&format!("[{not}{HORIZONTAL}]")),
            'R' => self.push(&format!(r"(?:\r\n|[{VERTICAL}])")),
            'Z' => self.end_of_text(),
            'e' => self.literal('\x1b', is_in_class),
            'p' | 'P' => self.property(letter),
            'Q' => {
                while let Some(character) = self.rest.next() {
                    if character == '\\' && self.rest.next_if_eq(&'E').is_some() {
                        break;
                    }
                    self.literal(character, is_in_class);
                }
            }
            'x' | 'u' if self.rest.peek() == Some(&'{') => {
                let digits = self.take_while(|next| *next != '}');
                self.rest.next();
                self.push(&format!(r"\{letter}{digits}}}"));
            }
            'x' | 'u' => {
                let digits = String::from_iter(self.rest.by_ref().take(if letter == 'x' { 2 } else { 4 }));
                self.push(&format!(r"\{letter}{digits}"));
            }
            _ if letter.is_ascii_alphanumeric() => self.push(&format!(r"\{letter}")),
            _ => self.literal(letter, is_in_class),
        }
    }

    fn property(&mut self, letter: char) {
        let name = match self.rest.next() {
            Some('{') => self.rest.by_ref().take_while(|next| *next != '}').collect(),
            single => String::from_iter(single),
        };
        let not = if letter == 'P' { "^" } else { "" };
        match POSIX.contains(&name.as_str()) && !self.flags.contains('U') {
            true => self.push(&format!("[{not}[:{}:]]", name.to_lowercase())),
            false => self.push(&format!(r"\{letter}{{{name}}}")),
        }
    }
}
