//! Rows as text that the same format reads back.

use isobar_dataflow::{Field, Result, RowKind, Type, Value, json, terminal, text};

use super::csv::Dialect;
use super::{Format, Syntax};

impl Format {
    /// What a file starts with.
    pub fn heading(&self) -> Result<String> {
        let mut out = String::new();
        if let Syntax::Csv(dialect) = &self.syntax {
            out.extend(std::iter::repeat_n('\n', dialect.skipped_lines));
            if dialect.has_header {
                let names = self.columns.iter().map(|column| column.name.as_str().into());
                write_record(dialect, &self.columns, names, &mut out)?;
            }
        }
        Ok(out)
    }

    /// Appends a line, given a value for each column.
    pub fn encode<'a>(
        &self,
        change: RowKind,
        values: impl Iterator<Item = Value<'a>>,
        out: &mut String,
    ) -> Result<()> {
        if self.times.is_empty() {
            return self.write(change, values, out);
        }
        let columns = self.envelope.as_ref().map_or(&self.columns, |envelope| &envelope.fields);
        self.write(
            change,
            columns.iter().zip(values).map(|(it, value)| self.times.spell(&it.kind, value)),
            out,
        )
    }

    fn write<'a>(
        &self,
        change: RowKind,
        values: impl Iterator<Item = Value<'a>>,
        out: &mut String,
    ) -> Result<()> {
        match &self.syntax {
            Syntax::Csv(dialect) => return write_record(dialect, &self.columns, values, out),
            Syntax::Json(dialect) => match &self.envelope {
                None => write_object(dialect, &self.columns, values, out),
                Some(envelope) => {
                    envelope.seal(change, out, |fields, out| write_object(dialect, fields, values, out))
                }
            },
            Syntax::Raw => values
                .filter(|it| !it.is_null())
                .for_each(|it| text::write_result(&self.columns[0].kind, &it, out)),
        }
        out.push('\n');
        Ok(())
    }
}

fn write_object<'a>(
    dialect: &super::json::Dialect,
    columns: &[Field],
    values: impl Iterator<Item = Value<'a>>,
    out: &mut String,
) {
    let values = columns
        .iter()
        .zip(values)
        .map(|(it, value)| if dialect.writes_iso { iso(&it.kind, value) } else { value });
    if !dialect.omits_nulls {
        return json::write_object(columns, values, out);
    }
    let present = columns.iter().cloned().zip(values).filter(|(_, value)| !value.is_null());
    let (columns, values): (Vec<_>, Vec<_>) = present.unzip();
    json::write_object(&columns, values, out);
}

/// With each timestamp in it as text, with a `T` before the time.
fn iso<'a>(kind: &Type, value: Value<'a>) -> Value<'a> {
    match (kind, value) {
        (Type::Timestamp(_), value @ Value::Integer(_)) => {
            let mut spelt = String::new();
            text::write_result(kind, &value, &mut spelt);
            spelt.replace(' ', "T").into()
        }
        (Type::Row(fields), Value::List(items)) => {
            Value::List(fields.iter().zip(items).map(|(field, item)| iso(&field.kind, item)).collect())
        }
        (_, Value::List(items)) => {
            let element = kind.element().unwrap_or(Type::Null);
            Value::List(items.into_iter().map(|item| iso(&element, item)).collect())
        }
        (_, value) => value,
    }
}

fn write_record<'a>(
    dialect: &Dialect,
    columns: &[Field],
    values: impl Iterator<Item = Value<'a>>,
    out: &mut String,
) -> Result<()> {
    let (delimiter, quote) = (char::from(dialect.delimiter), dialect.quote.map(char::from));
    let line_start = out.len();
    for (at, (column, value)) in columns.iter().zip(values).enumerate() {
        out.extend((at > 0).then_some(delimiter));
        let start = out.len();
        match &value {
            Value::Null => out.push_str(dialect.null_literal.as_deref().unwrap_or_default()),
            Value::Text(text) if column.kind != Type::Json => out.push_str(text),
            value => text::write_result(&column.kind, value, out),
        }
        if dialect.decimal_comma && column.kind.is_numeric() && !matches!(value, Value::Text(_) | Value::Null)
        {
            let number = out.split_off(start);
            out.push_str(&number.replace('.', ","));
        }
        if dialect.defuses_formulas && matches!(value, Value::Text(_) | Value::Bytes(_)) {
            terminal::defuse(out, start);
        }
        let breaks_record =
            memchr::memchr3(dialect.delimiter, b'\n', b'\r', &out.as_bytes()[start..]).is_some();
        // Without quotes, the line of a table with one column could be taken for a blank one.
        let vanishes = columns.len() == 1 && dialect.is_blank(&out.as_bytes()[line_start..]);
        let is_comment = at == 0 && out[start..].starts_with('#');
        match quote {
            Some(quote) if breaks_record || vanishes || is_comment || out[start..].contains(quote) => {
                let field = out.split_off(start).replace(quote, &String::from_iter([quote; 2]));
                out.extend(std::iter::once(quote).chain(field.chars()).chain([quote]));
            }
            None if breaks_record => {
                let name = &column.name;
                return Err(format!(
                    "a value of `{name}` has a delimiter or a line end in it; remove 'csv.disable-quote-character'"
                )
                .into());
            }
            _ => {}
        }
    }
    out.push('\n');
    Ok(())
}
