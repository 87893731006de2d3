//! Which field of a CSV record holds which column.

use super::dialect::{Dialect, Padding, QuoteError};
use crate::format::text::{NotUtf8, TextFormat};

/// Those that a header may show.
pub const DELIMITERS: [u8; 4] = *b",;\t|";

/// Why a record is not the table's header.
#[derive(Debug, thiserror::Error)]
pub enum HeaderError {
    #[error(transparent)]
    NotUtf8(#[from] NotUtf8),
    #[error(transparent)]
    Quote(#[from] QuoteError),
    #[error("the header does not match `{column}` to one field; give each its own name")]
    Ambiguous { column: String },
    #[error("the header has no `{column}`, only {names:.200}{advice}")]
    Missing { column: String, names: String, advice: &'static str },
}

/// The fields of one file's records.
pub struct Header {
    /// For each field, its place among the wanted columns, or one past the last if it is not wanted.
    pub slots: Vec<usize>,
    /// False if the file has no header, and its fields go by position.
    pub is_named: bool,
    pub names: Vec<String>,
    /// The first declared column that the header lacks, if the table renames some.
    pub renamed: Option<String>,
    /// Without its line end, if it has several fields.
    line: Vec<u8>,
}

fn same_name(field: &str, column: &str) -> bool {
    field.trim().to_lowercase() == column.to_lowercase()
}

impl Header {
    /// For records that have the table's columns in their order.
    pub fn by_position(format: &TextFormat) -> Self {
        Self::new(format, format.columns.len(), |column| column, false)
    }

    /// The header that the record is, and the dialect in which it has the table's columns.
    pub fn find(
        format: &TextFormat,
        dialect: &Dialect,
        record: &str,
    ) -> Result<(Self, Dialect), HeaderError> {
        let others =
            DELIMITERS.into_iter().filter(|other| dialect.finds_delimiter && Some(*other) != dialect.quote);
        let mut readings =
            Vec::from_iter(std::iter::once(dialect.delimiter).chain(others).map(|delimiter| {
                let mut dialect = dialect.clone();
                dialect.delimiter = delimiter;
                dialect.padding = padding(record, delimiter);
                Self::matching(format, &dialect, record).map(|header| (header, dialect))
            }));
        // A table of one column matches a header that is not split, under any delimiter. The first wins.
        let rank =
            |at: &usize| readings[*at].as_ref().map_or(2, |(header, _)| u8::from(header.renamed.is_some()));
        let best = (0..readings.len()).min_by_key(rank).unwrap_or(0);
        let (mut header, dialect) = readings.swap_remove(best)?;
        header.names = dialect.fields(record)?;
        if header.slots.len() > 1 {
            header.line = record.trim_end_matches(['\r', '\n']).into();
        }
        Ok((header, dialect))
    }

    /// Whether the line at the start of `text` is the header again, as in files that were joined end to end.
    #[inline]
    pub fn is_repeated_by(&self, text: &[u8]) -> bool {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        self.line.first() == text.first()
            && matches!(text.strip_prefix(&self.line[..]), Some([] | [b'\r' | b'\n', ..]))
    }

    /// Matches columns to the names in `record`, exactly or else ignoring case and space. A table may
    /// also rename some columns, if it lists them all in the file's order.
    fn matching(format: &TextFormat, dialect: &Dialect, record: &str) -> Result<Self, HeaderError> {
        let names = dialect.fields(record)?;
        let places = places_of_columns(format, &names)?;
        let Some(missing) = places.iter().position(Option::is_none) else {
            return Ok(Self::new(format, names.len(), |column| places[column].unwrap_or(column), true));
        };
        let in_order =
            places.iter().enumerate().all(|(column, place)| place.is_none_or(|place| place == column));
        let missing = &format.columns[missing].name;
        let is_title = names.iter().skip(1).all(|name| name.trim().is_empty());
        if in_order && names.len() == places.len() && places.iter().any(Option::is_some) && !is_title {
            return Ok(Self {
                renamed: Some(missing.clone()),
                ..Self::new(format, names.len(), |column| column, true)
            });
        }
        let advice = match diagnose(dialect, record) {
            "" if places.iter().all(Option::is_none) => {
                "; name the table's columns as the file does, or if there is no header, remove 'csv.header'"
            }
            "" => "; name the table's columns as the file does",
            cause => cause,
        };
        Err(HeaderError::Missing {
            column: missing.clone(),
            names: names.join(", ").escape_debug().to_string(),
            advice,
        })
    }

    fn new(format: &TextFormat, fields: usize, field_of: impl Fn(usize) -> usize, is_named: bool) -> Self {
        let mut slots = vec![format.wanted.len(); fields];
        for (slot, column) in format.wanted.iter().enumerate() {
            slots[field_of(*column)] = slot;
        }
        Self { slots, is_named, names: Vec::new(), renamed: None, line: Vec::new() }
    }

    /// Says that a record has the wrong number of fields.
    pub fn miscount(&self, count: usize, dialect: &Dialect, record: &str) -> String {
        let expected = self.slots.len();
        let whose = if self.is_named { "header" } else { "table" };
        let fields = if count == 1 { "field" } else { "fields" };
        format!("the row has {count} {fields} and the {whose} has {expected}{}", diagnose(dialect, record))
    }
}

/// For each column, the position of the field that has its name, if one does.
fn places_of_columns(format: &TextFormat, names: &[String]) -> Result<Vec<Option<usize>>, HeaderError> {
    let fields_where =
        |fits: &dyn Fn(&str) -> bool| Vec::from_iter((0..names.len()).filter(|at| fits(&names[*at])));
    let is_column = |name: &str| format.columns.iter().any(|column| column.name == name.trim());
    let mut places = Vec::new();
    for column in &format.columns {
        let mut fields = fields_where(&|name| name.trim() == column.name);
        if fields.is_empty() {
            fields = fields_where(&|name| same_name(name, &column.name) && !is_column(name));
        }
        match fields[..] {
            [] => places.push(None),
            [at] if !places.contains(&Some(at)) => places.push(Some(at)),
            _ => return Err(HeaderError::Ambiguous { column: column.name.clone() }),
        }
    }
    Ok(places)
}

/// What spaces a header has beside its delimiters.
fn padding(header: &str, delimiter: u8) -> Padding {
    let names = Vec::from_iter(header.trim_end_matches(['\r', '\n']).split(char::from(delimiter)));
    let [_, later @ ..] = &names[..] else { return Padding::None };
    let all_follow_space = later.iter().all(|name| name.starts_with(' '));
    let any_ends_in_space = names[..later.len()].iter().any(|name| name.ends_with(' '));
    match all_follow_space {
        _ if later.is_empty() || delimiter == b' ' => Padding::None,
        true if any_ends_in_space || later.iter().any(|name| name.starts_with("  ")) => Padding::Any,
        true => Padding::OneAfter,
        false if names[..later.len()].iter().all(|name| name.ends_with(' ')) => Padding::Any,
        false => Padding::None,
    }
}

/// The likely reason why a record did not split as expected, if one shows.
fn diagnose(dialect: &Dialect, record: &str) -> &'static str {
    let outnumbers =
        |other: char| record.matches(other).count() > record.matches(char::from(dialect.delimiter)).count();
    match record.trim_end() {
        record if record.contains('\0') => "; the text may be UTF-16, which 'csv.encoding' can name",
        _ if outnumbers(';') => "; if semicolons separate the fields, set 'csv.field-delimiter' = ';'",
        _ if outnumbers('\t') => "; if tabs separate the fields, set 'csv.field-delimiter' = '\\t'",
        _ if outnumbers('|') => "; if bars separate the fields, set 'csv.field-delimiter' = '|'",
        _ => "",
    }
}
