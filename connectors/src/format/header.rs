//! Which field of a CSV record holds which column.

use isobar_dataflow::Type;
use parking_lot::Mutex;

use super::Format;
use super::cells::Stream;
use super::csv::Dialect;

pub struct Header {
    /// For each field, its place among the wanted columns, or one past the last if it is not wanted.
    pub slots: Vec<usize>,
    named: bool,
    /// The name of a file with a header, until the user has heard of its empty rows.
    unwarned: Mutex<Option<String>>,
}

fn same_name(field: &str, column: &str) -> bool {
    field.trim().to_lowercase() == column.to_lowercase()
}

impl Header {
    pub fn by_position(format: &Format) -> Self {
        Self::new(format, format.columns.len(), |column| column, false)
    }

    pub fn by_name(
        format: &Format,
        dialect: &Dialect,
        record: &str,
        stream: &Stream,
    ) -> Result<Self, String> {
        let (header, name) = (Self::matching(format, dialect, record, stream)?, &stream.name);
        let mut later_names = record.split(char::from(dialect.delimiter)).skip(1).peekable();
        let is_spaced = later_names.peek().is_some() && later_names.all(|name| name.starts_with(' '));
        if stream.split.is_some() && is_spaced && format.wanted_columns().any(|it| it.kind == Type::String) {
            tracing::warn!(
                "{name} has a space after each delimiter, which stays in its text; TRIM takes it off."
            );
        }
        Ok(Self { unwarned: stream.split.map(|_| name.clone()).into(), ..header })
    }

    pub fn note_empty_row(&self) {
        if let Some(name) = self.unwarned.lock().take() {
            tracing::warn!(
                "{name} has rows of only delimiters, which count as rows; to leave them out, set 'csv.skip-empty-rows' = 'true'."
            );
        }
    }

    /// Matches columns to the names in `record`, exactly or else ignoring case and space. A table may
    /// also rename some columns, if it lists them all in the file's order.
    fn matching(format: &Format, dialect: &Dialect, record: &str, stream: &Stream) -> Result<Self, String> {
        if record.trim_end().contains('\r') && !record.trim_end().contains('\n') {
            return Err(diagnose(dialect, record).trim_start_matches("; ").to_owned());
        }
        let names = dialect.fields(record)?;
        let mut places = Vec::new();
        for column in &format.columns {
            let matching = |same: &dyn Fn(&str) -> bool| {
                (0..names.len()).filter(|at| same(&names[*at])).collect::<Vec<_>>()
            };
            let exact = matching(&|name| name.trim() == column.name);
            let others = |name: &str| format.columns.iter().any(|other| other.name == name.trim());
            match (if exact.is_empty() {
                matching(&|name| same_name(name, &column.name) && !others(name))
            } else {
                exact
            })[..]
            {
                [] => places.push(None),
                [at] if !places.contains(&Some(at)) => places.push(Some(at)),
                _ => {
                    return Err(format!(
                        "the header does not match `{}` to one field; give each its own name",
                        column.name
                    ));
                }
            }
        }
        let Some(missing) = places.iter().position(Option::is_none) else {
            return Ok(Self::new(format, names.len(), |column| places[column].unwrap_or(column), true));
        };
        let in_order =
            places.iter().enumerate().all(|(column, place)| place.is_none_or(|place| place == column));
        let missing = &format.columns[missing].name;
        if in_order && names.len() == places.len() && places.iter().any(Option::is_some) {
            if stream.split.is_some() {
                tracing::warn!(
                    "The header of {} has no `{missing}`, so its columns are matched by position.",
                    stream.name
                );
            }
            return Ok(Self::new(format, names.len(), |column| column, true));
        }
        let advice = match diagnose(dialect, record) {
            "" if places.iter().all(Option::is_none) => {
                "; if a title comes before the header, set 'csv.skip-lines', and if there is no header, remove 'csv.header'"
            }
            "" => "; name the table's columns as the file does",
            cause => cause,
        };
        Err(format!(
            "the header has no `{missing}`, only {:.200}{advice}",
            names.join(", ").escape_debug().to_string()
        ))
    }

    fn new(format: &Format, fields: usize, field_of: impl Fn(usize) -> usize, named: bool) -> Self {
        let mut slots = vec![format.wanted.len(); fields];
        format.wanted.iter().enumerate().for_each(|(slot, column)| slots[field_of(*column)] = slot);
        Self { slots, named, unwarned: Mutex::default() }
    }

    /// Says that a record has the wrong number of fields.
    pub fn miscount(&self, count: usize, dialect: &Dialect, record: &str) -> String {
        let (expected, whose) = (self.slots.len(), if self.named { "header" } else { "table" });
        let fields = if count == 1 { "field" } else { "fields" };
        format!("the row has {count} {fields} and the {whose} has {expected}{}", diagnose(dialect, record))
    }
}

/// Whether a record that was taken for data is just the columns' names.
pub fn is_header(format: &Format, dialect: &Dialect, record: &str) -> bool {
    let fields = dialect.fields(record).unwrap_or_default();
    format.columns.iter().all(|column| fields.iter().any(|field| same_name(field, &column.name)))
}

/// The likely reason why a record did not split as expected, if one shows.
fn diagnose(dialect: &Dialect, record: &str) -> &'static str {
    let outnumbers =
        |other: char| record.matches(other).count() > record.matches(char::from(dialect.delimiter)).count();
    match record.trim_end() {
        record if record.contains('\0') => "; the text may be UTF-16, which 'csv.encoding' can name",
        record if record.contains('\r') && !record.contains('\n') => {
            "; lines end in CR alone, so save the file with LF or CRLF"
        }
        _ if outnumbers(';') => "; if semicolons separate the fields, set 'csv.field-delimiter' = ';'",
        _ if outnumbers('\t') => "; if tabs separate the fields, set 'csv.field-delimiter' = '\\t'",
        _ if outnumbers('|') => "; if bars separate the fields, set 'csv.field-delimiter' = '|'",
        _ => "",
    }
}
