//! How a CSV file is punctuated, and what follows from that: where quotes open and close, and where records
//! end.

use isobar_dataflow::TableSpec;
use isobar_types::Layout;
use memchr::{memchr, memrchr};
use serde::{Deserialize, Serialize};

use super::options;
use crate::format::numbers::DecimalMark;
use crate::format::options as shared;
use crate::{Options, Planned};

/// A quote that has not been closed after this much is taken for a stray one.
const MAX_QUOTED_BYTES: usize = 8 << 20;

/// Why a quoted field cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuoteError {
    /// No quote ends the field.
    #[error("a quoted field is never closed, or is longer than the limit of 8 MiB")]
    NeverClosed,
    /// The quote that ends it is followed by neither a delimiter nor a line end.
    #[error("text follows a closing quote; write a quote inside a field twice")]
    TextAfterQuote,
}

/// A table's CSV options, with what the start of one file has added to them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    allows_comments: bool,
    /// This and the next are `None` if the user has not said.
    #[serde(default)]
    pub(super) skips_empty_rows: Option<bool>,
    pub has_header: Option<bool>,
    pub skipped_lines: usize,
    pub null_literal: Option<String>,
    pub decimal_comma: bool,
    pub defuses_formulas: bool,
    /// Whether a file may show another delimiter, and another decimal mark. Both are false if the user named
    /// one.
    #[serde(default)]
    pub finds_delimiter: bool,
    #[serde(default)]
    finds_decimal_mark: bool,
    #[serde(default)]
    pub plain_decimals: bool,
    /// Whether a Markdown fence is passed over. It could be a row of a table that has one column.
    #[serde(default)]
    skips_fences: bool,
    /// As a file's header shows it.
    #[serde(skip)]
    pub padding: Padding,
}

/// The spaces that a file has beside its delimiters, which are no part of its fields.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Padding {
    #[default]
    None,
    OneAfter,
    Any,
}

impl Dialect {
    pub fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<Self> {
        if let Some(nested) =
            wanted.iter().map(|at| &table.columns[*at]).find(|column| column.kind.layout() == Layout::Nested)
        {
            let message =
                format!("keeping `{}`, a {}, in CSV is not supported; use 'json'", nested.name, nested.kind);
            return Err(options.error(&shared::FORMAT, message));
        }
        let given_delimiter = options.get(&options::DELIMITER)?;
        let delimiter = given_delimiter.unwrap_or(b',');
        let quote = options.value(&options::QUOTE)?;
        let quote = (!options.value(&options::NO_QUOTES)?).then_some(quote);
        if quote == Some(delimiter) {
            return Err(
                options.error(&options::DELIMITER, "the delimiter and the quote character must differ")
            );
        }
        let decimal_comma = options.get(&options::DECIMAL_COMMA)?;
        Ok(Self {
            delimiter,
            quote,
            allows_comments: options.value(&options::COMMENTS)?,
            skips_empty_rows: options.get(&options::SKIP_EMPTY)?,
            has_header: options.get(&options::HEADER)?,
            defuses_formulas: options.value(&options::DEFUSES)?,
            skipped_lines: options.value(&options::SKIP_LINES)?,
            null_literal: options.get(&options::NULL_LITERAL)?,
            decimal_comma: decimal_comma.unwrap_or(false),
            finds_delimiter: given_delimiter.is_none(),
            finds_decimal_mark: decimal_comma.is_none(),
            plain_decimals: !options.value(&options::SCIENTIFIC)?,
            skips_fences: table.columns.len() != 1,
            padding: Padding::None,
        })
    }

    /// How the numbers of a file in this dialect are read.
    pub fn decimal_mark(&self) -> DecimalMark {
        match (self.finds_decimal_mark, self.delimiter) {
            (false, _) => DecimalMark::Given(if self.decimal_comma { ',' } else { '.' }),
            (true, b',') => DecimalMark::Point,
            (true, _) => DecimalMark::PointOrComma,
        }
    }

    /// Whether the line at the start of `text` is empty, a comment or a fence.
    #[inline]
    pub fn is_blank(&self, text: &[u8]) -> bool {
        match text.iter().find(|byte| !matches!(byte, b' ' | b'\t' | b'\r') || **byte == self.delimiter) {
            None | Some(b'\n') => true,
            Some(b'`') => self.skips_fences && is_fence(text),
            _ => self.allows_comments && text[0] == b'#',
        }
    }

    /// Whether the line at the start of `text` has nothing but delimiters, as a spreadsheet saves an empty
    /// row.
    #[inline]
    pub fn is_empty_row(&self, text: &[u8]) -> bool {
        let is_filler =
            |byte: &u8| *byte == self.delimiter || (*byte == b' ' && self.padding != Padding::None);
        text.first().is_some_and(is_filler)
            && matches!(text.iter().find(|byte| !is_filler(byte)), None | Some(b'\r' | b'\n'))
    }

    /// Where a field's own text starts. It `is_first` in its record, or follows a delimiter.
    #[inline]
    pub(super) fn after_padding(&self, text: &[u8], start: usize, is_first: bool) -> usize {
        match self.padding {
            Padding::None => start,
            Padding::OneAfter => start + usize::from(!is_first && text.get(start) == Some(&b' ')),
            Padding::Any => start + text[start..].iter().take_while(|byte| **byte == b' ').count(),
        }
    }

    /// For each stretch of `text` outside quotes, the position after the line end that `find` picks in it.
    pub fn record_ends(
        &self,
        text: &[u8],
        find: fn(u8, &[u8]) -> Option<usize>,
    ) -> impl Iterator<Item = usize> {
        let mut outside = Some(0);
        let stretches = std::iter::from_fn(move || {
            let start = outside?;
            let opening = self.opening_quote(text, start);
            outside = opening.and_then(|at| match self.quoted(text, at) {
                Quoted::Closed { at, .. } => Some(at + 1),
                Quoted::Stray(_) => memchr(b'\n', &text[at..]).map(|end| at + end),
                Quoted::Unfinished => None,
            });
            Some(start..opening.unwrap_or(text.len()))
        });
        stretches
            .filter_map(move |stretch| find(b'\n', &text[stretch.clone()]).map(|at| stretch.start + at + 1))
    }

    /// The first quote at or after `from` that starts a field.
    fn opening_quote(&self, text: &[u8], mut from: usize) -> Option<usize> {
        loop {
            let at = from + memchr(self.quote?, &text[from..])?;
            let padding = if self.padding == Padding::None {
                0
            } else {
                text[..at].iter().rev().take_while(|byte| **byte == b' ').count()
            };
            let before = text[..at - padding].last().copied().unwrap_or(b'\n');
            let starts_field = (before == self.delimiter || before == b'\n')
                && self.after_padding(text, at - padding, before == b'\n') == at;
            let in_comment = || text[memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1)] == b'#';
            if starts_field && !(self.allows_comments && in_comment()) {
                return Some(at);
            }
            from = at + 1;
        }
    }

    /// The field's text, with one quote for each two if they are `doubled`.
    pub(super) fn unescape(&self, field: &str, doubled: bool) -> String {
        let quote = self.quote.filter(|_| doubled).map(|quote| char::from(quote).to_string());
        quote.map_or_else(|| field.to_owned(), |quote| field.replace(&quote.repeat(2), &quote))
    }

    /// What follows the quote at `opening`.
    pub(super) fn quoted(&self, text: &[u8], opening: usize) -> Quoted {
        let quote = text[opening];
        let mut from = opening + 1;
        let limit = text.len().min(opening + MAX_QUOTED_BYTES);
        while let Some(at) = text.get(from..limit).and_then(|rest| memchr(quote, rest)).map(|at| from + at) {
            let next =
                if self.padding == Padding::Any { self.after_padding(text, at + 1, false) } else { at + 1 };
            match text[next..] {
                [second, ..] if second == quote && next == at + 1 => from = at + 2,
                [next, ..] if next == self.delimiter => {
                    return Quoted::Closed { at, doubled: from != opening + 1 };
                }
                [] | [b'\r'] | [b'\n', ..] | [b'\r', b'\n', ..] => {
                    return Quoted::Closed { at, doubled: from != opening + 1 };
                }
                _ if memchr(b'\n', &text[opening..at]).is_some() => {
                    return Quoted::Stray(QuoteError::NeverClosed);
                }
                _ => return Quoted::Stray(QuoteError::TextAfterQuote),
            }
        }
        if limit < text.len() { Quoted::Stray(QuoteError::NeverClosed) } else { Quoted::Unfinished }
    }
}

/// Whether the line at the start of `text` opens or closes a block of code in Markdown.
pub fn is_fence(text: &[u8]) -> bool {
    let Some(rest) = text.strip_prefix(b"```") else { return false };
    matches!(rest.iter().find(|byte| !byte.is_ascii_alphanumeric()), None | Some(b'\r' | b'\n'))
}

/// What an opening quote comes to.
pub(super) enum Quoted {
    /// By the quote `at` this position, with doubled quotes before it or none.
    Closed { at: usize, doubled: bool },
    /// It opens no proper field.
    Stray(QuoteError),
    /// The text ends first.
    Unfinished,
}
