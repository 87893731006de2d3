//! Java's regular expressions, on the `regex` crate.
//!
//! That crate takes linear time, and cannot say where Java sees a line's end. So a pattern with an anchor has a second
//! form, which backtracks up to a limit and is used only on text with a line end where it matters. So does any pattern
//! with a possessive quantifier.

mod translate;

use std::cell::OnceCell;
use std::ops::Range;

use regex::Regex;

use crate::CallError;
use translate::{NeedsExact, translate};

const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

/// A compiled pattern, in a linear form and in an exact one that is compiled when a text first needs it.
pub struct JavaRegex {
    linear: Regex,
    needs_exact: NeedsExact,
    exact_source: String,
    exact: OnceCell<Result<fancy_regex::Regex, CallError>>,
}

/// Where a match is, and where one of its groups is.
pub struct Found {
    pub whole: Range<usize>,
    pub group: Option<Range<usize>>,
}

impl Found {
    /// `range_of` gives where each group is, by its number. Group 0 is the whole match.
    fn new(range_of: impl Fn(usize) -> Option<Range<usize>>, group: usize) -> Option<Self> {
        Some(Self { whole: range_of(0)?, group: range_of(group) })
    }
}

impl JavaRegex {
    pub fn new(pattern: &str) -> Result<Self, regex::Error> {
        let forms = translate(pattern);
        Ok(Self {
            linear: Regex::new(&forms.linear)?,
            needs_exact: forms.needs_exact,
            exact_source: forms.exact,
            exact: OnceCell::new(),
        })
    }

    /// From a pattern in the crate's own syntax.
    pub fn native(pattern: &str) -> Result<Self, regex::Error> {
        Ok(Self {
            linear: Regex::new(pattern)?,
            needs_exact: NeedsExact::Never,
            exact_source: String::new(),
            exact: OnceCell::new(),
        })
    }

    /// Including the whole match.
    pub fn groups(&self) -> usize {
        self.linear.captures_len()
    }

    pub fn is_match(&self, text: &str) -> Result<bool, CallError> {
        match self.exact_for(text)? {
            None => Ok(self.linear.is_match(text)),
            Some(exact) => exact.is_match(text).map_err(too_slow),
        }
    }

    /// Each match in turn. As in Java, an empty one may follow another at once.
    pub fn find_all<'a>(
        &'a self,
        text: &'a str,
        group: usize,
    ) -> impl Iterator<Item = Result<Found, CallError>> + 'a {
        let exact = self.exact_for(text);
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let start = next.take()?;
            let found =
                exact.clone().and_then(|exact| self.find_at(exact, text, start, group)).transpose()?;
            if let Ok(Found { whole, .. }) = &found {
                let step = if whole.is_empty() {
                    text[whole.end..].chars().next().map(char::len_utf8)
                } else {
                    Some(0)
                };
                next = step.map(|step| whole.end + step);
            }
            Some(found)
        })
    }

    /// The pieces between matches, as `String.split` gives them. With a `limit` of 0, the last empty ones are dropped.
    pub fn split<'a>(&self, text: &'a str, limit: usize) -> Result<Vec<&'a str>, CallError> {
        let mut pieces = Vec::new();
        let mut start = 0;
        for found in self.find_all(text, 0) {
            let whole = found?.whole;
            if pieces.len() + 1 == limit {
                break;
            } else if whole.end > 0 {
                pieces.push(&text[start..whole.start]);
                start = whole.end;
            }
        }
        pieces.push(&text[start..]);
        while limit == 0 && pieces.pop_if(|piece| piece.is_empty()).is_some() {}
        Ok(pieces)
    }

    fn find_at(
        &self,
        exact: Option<&fancy_regex::Regex>,
        text: &str,
        start: usize,
        group: usize,
    ) -> Result<Option<Found>, CallError> {
        Ok(match exact {
            // Finding a match is faster than finding its groups.
            None if group == 0 => self
                .linear
                .find_at(text, start)
                .map(|whole| Found { whole: whole.range(), group: Some(whole.range()) }),
            None => {
                let captures = self.linear.captures_at(text, start);
                captures.and_then(|captures| Found::new(|number| Some(captures.get(number)?.range()), group))
            }
            Some(exact) => {
                let captures = exact.captures_from_pos(text, start).map_err(too_slow)?;
                captures.and_then(|captures| Found::new(|number| Some(captures.get(number)?.range()), group))
            }
        })
    }

    /// The exact form, if the linear one would be wrong on this text.
    fn exact_for(&self, text: &str) -> Result<Option<&fancy_regex::Regex>, CallError> {
        let is_needed = match self.needs_exact {
            NeedsExact::Never => false,
            NeedsExact::LastLineEnd => text.ends_with(LINE_ENDS),
            NeedsExact::AnyLineEnd => text.is_empty() || text.contains(LINE_ENDS),
            NeedsExact::Always => true,
        };
        let compile =
            || fancy_regex::Regex::new(&self.exact_source).map_err(|error| CallError::new(error.to_string()));
        is_needed.then(|| self.exact.get_or_init(compile).as_ref().map_err(CallError::clone)).transpose()
    }
}

fn too_slow(_: fancy_regex::Error) -> CallError {
    CallError::new(
        r"the pattern backtracks too much on this text; write \z for $, and use no possessive quantifier",
    )
}
