//! Rows as text that the same format reads back.

use isobar_dataflow::{Result, RowKind};
use isobar_security::terminal;
use isobar_types::spelling::Spelling;
use isobar_types::{Field, Type, Value};

use super::csv::Dialect;
use super::{Syntax, TextFormat};

/// Flink's CSV writer quotes any text that is longer, without looking at it.
const LONGEST_UNQUOTED: usize = 24;

/// Which of the forms that read alike is written. It matters for a message's key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputForm {
    #[default]
    AsFlink,
    /// Timestamps with their milliseconds, decimals at their full scale, and only the quotes that are needed.
    AsVersion1,
}

impl TextFormat {
    /// What a file starts with.
    pub fn heading(&self) -> Result<String> {
        let mut out = String::new();
        if let Syntax::Csv(dialect) = &self.syntax {
            out.extend(std::iter::repeat_n('\n', dialect.skipped_lines));
            if dialect.has_header == Some(true) {
                let names = self.columns.iter().map(|column| column.name.as_str().into());
                write_record(dialect, Spelling::default(), &self.columns, names, &mut out)?;
            }
        }
        Ok(out)
    }

    /// Appends a line, given a value for each column.
    pub fn encode<'a>(
        &self,
        form: OutputForm,
        change: RowKind,
        values: impl Iterator<Item = Value<'a>>,
        out: &mut String,
    ) -> Result<()> {
        let plain = self.envelope.as_ref().map_or(&self.columns, |envelope| &envelope.fields);
        let columns = self.written.as_ref().unwrap_or(plain);
        let spelling = Spelling { as_flink: form == OutputForm::AsFlink, ..Spelling::default() };
        let has_patterns = !self.times.is_empty();
        let mut values = columns
            .iter()
            .zip(values)
            .map(|(column, value)| if has_patterns { self.times.spell(&column.kind, value) } else { value });
        match &self.syntax {
            Syntax::Csv(dialect) => {
                let spelling =
                    Spelling { plain_decimals: dialect.plain_decimals || dialect.decimal_comma, ..spelling };
                return write_record(dialect, spelling, columns, values, out);
            }
            Syntax::Json(dialect) => {
                let spelling = Spelling {
                    plain_decimals: dialect.plain_decimals,
                    iso: dialect.writes_iso,
                    omits_nulls: dialect.omits_nulls,
                    ..spelling
                };
                match &self.envelope {
                    None => spelling.write_object(columns, values, out),
                    Some(envelope) => {
                        envelope.write_change(change, out, |out| spelling.write_object(columns, values, out))
                    }
                }
            }
            Syntax::Raw => {
                if let Some(value) = values.find(|value| !value.is_null()) {
                    spelling.write_field(&columns[0].kind, &value, out);
                }
            }
        }
        out.push('\n');
        Ok(())
    }
}

/// Appends a line of CSV, with quotes wherever a reader needs them or Flink writes them.
fn write_record<'a>(
    dialect: &Dialect,
    spelling: Spelling,
    columns: &[Field],
    values: impl Iterator<Item = Value<'a>>,
    out: &mut String,
) -> Result<()> {
    let line_start = out.len();
    for (at, (column, value)) in columns.iter().zip(values).enumerate() {
        if at > 0 {
            out.push(char::from(dialect.delimiter));
        }
        let start = out.len();
        let is_number = column.kind.is_numeric() && !matches!(value, Value::Text(_) | Value::Null);
        write_value(dialect, spelling, &column.kind, &value, is_number, out);

        let field = &out[start..];
        let breaks_record = memchr::memchr3(dialect.delimiter, b'\n', b'\r', field.as_bytes()).is_some();
        let Some(quote) = dialect.quote.map(char::from) else {
            if breaks_record {
                return Err(needs_quotes(&format!(
                    "a value of `{}` has a delimiter or a line end in it",
                    column.name
                )));
            }
            continue;
        };
        // Without quotes, the line of a table with one column could be taken for a blank one.
        let vanishes = columns.len() == 1 && dialect.is_blank(field.as_bytes());
        let is_comment = at == 0 && field.starts_with('#');
        let is_text = !is_number && !matches!(value, Value::Null | Value::Boolean(_));
        let as_flink =
            spelling.as_flink && is_text && is_quoted_by_flink(field, dialect.delimiter.max(quote as u8));
        let repeats_header =
            spelling.as_flink && at == 0 && dialect.has_header == Some(true) && field == column.name;
        if repeats_header
            || breaks_record
            || vanishes
            || is_comment
            || as_flink
            || (is_text && field.contains(quote))
        {
            put_in_quotes(out, start, quote);
        }
    }
    if dialect.has_header == Some(true) && dialect.is_empty_row(&out.as_bytes()[line_start..]) {
        // A reader would skip the bare delimiters.
        let quote = char::from(dialect.quote.ok_or_else(|| needs_quotes("a row has only empty fields"))?);
        out.insert_str(line_start, &String::from_iter([quote; 2]));
    }
    out.push('\n');
    Ok(())
}

/// Appends a field's text, without quotes.
#[inline]
fn write_value(
    dialect: &Dialect,
    spelling: Spelling,
    kind: &Type,
    value: &Value,
    is_number: bool,
    out: &mut String,
) {
    let start = out.len();
    match value {
        Value::Null => out.push_str(dialect.null_literal.as_deref().unwrap_or_default()),
        Value::Text(text) if *kind != Type::Json => out.push_str(text),
        value => spelling.write_field(kind, value, out),
    }
    if dialect.decimal_comma && is_number {
        let number = out.split_off(start);
        out.push_str(&number.replace('.', ","));
    }
    if dialect.defuses_formulas && matches!(value, Value::Text(_) | Value::Bytes(_)) {
        terminal::defuse(out, start);
    }
}

fn is_quoted_by_flink(field: &str, highest_special: u8) -> bool {
    field.bytes().any(|byte| byte <= highest_special || byte == b'\\')
        || (field.len() > LONGEST_UNQUOTED && field.encode_utf16().nth(LONGEST_UNQUOTED).is_some())
}

fn put_in_quotes(out: &mut String, start: usize, quote: char) {
    if out[start..].contains(quote) {
        let field = out.split_off(start);
        out.push_str(&field.replace(quote, &String::from_iter([quote; 2])));
    }
    out.insert(start, quote);
    out.push(quote);
}

fn needs_quotes(problem: &str) -> isobar_dataflow::Error {
    format!("{problem}; remove 'csv.disable-quote-character'").into()
}
