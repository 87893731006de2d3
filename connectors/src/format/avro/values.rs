//! Between Avro's values and a table's.

use apache_avro::Schema;
use apache_avro::schema::{RecordField, RecordSchema};
use apache_avro::types::Value as Datum;
use isobar_dataflow::time::{self, DAY, MILLISECOND};
use isobar_dataflow::{Field, Type, Value, decimal};

use super::schema::Parsed;

/// An error follows the message's position.
pub fn read_row(columns: &[Field], datum: Datum, parsed: &Parsed) -> Result<Vec<Value<'static>>, String> {
    let (Datum::Record(fields), Schema::Record(record)) = branch(&datum, &parsed.schema, parsed) else {
        return Err(": the message's Avro schema is not that of a record".into());
    };
    let column = |Field { name, kind }: &Field| {
        let Some(&at) = record.lookup.get(name) else { return Ok(Value::Null) };
        let (datum, schema) = branch(&fields[at].1, &record.fields[at].schema, parsed);
        let misfit =
            || format!(", column `{name}`: Avro's {:.80} is not a valid {kind}", format!("{datum:?}"));
        read(kind, datum, schema, parsed).ok_or_else(misfit)
    };
    columns.iter().map(column).collect()
}

/// What a union holds, with its own schema.
fn branch<'a>(datum: &'a Datum, schema: &'a Schema, parsed: &'a Parsed) -> (&'a Datum, &'a Schema) {
    match (datum, parsed.resolve(schema)) {
        (Datum::Union(at, inner), Schema::Union(union)) => {
            branch(inner, &union.variants()[*at as usize], parsed)
        }
        other => other,
    }
}

fn read(kind: &Type, datum: &Datum, schema: &Schema, parsed: &Parsed) -> Option<Value<'static>> {
    let (datum, schema) = branch(datum, schema, parsed);
    let all = |items: Option<Vec<_>>| items.map(Value::List);
    Some(match (kind, datum, schema) {
        (_, Datum::Null, _) => Value::Null,
        (Type::Boolean, Datum::Boolean(flag), _) => (*flag).into(),
        (_, Datum::Int(number), _) => return read(kind, &Datum::Long((*number).into()), schema, parsed),
        (_, Datum::Long(number), _) if kind.is_integer() && kind.wrap(*number) == *number => (*number).into(),
        (Type::Float | Type::Double, Datum::Long(number), _) => kind.narrow(*number as f64).into(),
        (Type::Float | Type::Double, Datum::Float(number), _) => f64::from(*number).into(),
        (Type::Float | Type::Double, Datum::Double(number), _) => kind.narrow(*number).into(),
        (Type::String, Datum::String(text) | Datum::Enum(_, text), _) => text.clone().into(),
        (Type::String, Datum::Uuid(id), _) => id.to_string().into(),
        (Type::Bytes, Datum::Bytes(bytes) | Datum::Fixed(_, bytes), _) => Value::Bytes(bytes.clone().into()),
        (Type::Decimal(precision, scale), Datum::Decimal(number), Schema::Decimal(written)) => {
            let bytes = Vec::try_from(number).ok()?;
            let sign = if bytes.first().is_some_and(|byte| *byte >= 0x80) { -1 } else { 0 };
            let digits = bytes
                .iter()
                .try_fold(sign, |sum: i128, byte| Some(sum.checked_mul(256)? | i128::from(*byte)))?;
            decimal::fit(decimal::rescale(digits, written.scale.try_into().ok()?, *scale)?, *precision)?
                .into()
        }
        (Type::Date, Datum::Date(days), _) => i64::from(*days).checked_mul(DAY)?.into(),
        (Type::Time(digits), Datum::TimeMillis(it), _) => {
            time::truncate(i64::from(*it) * MILLISECOND, *digits).into()
        }
        (Type::Time(digits), Datum::TimeMicros(micros), _) => time::truncate(*micros, *digits).into(),
        (Type::Timestamp(digits), _, _) => time::truncate(microseconds(datum)?, *digits).into(),
        (Type::BigInt, Datum::TimestampMillis(number) | Datum::TimestampMicros(number), _) => {
            (*number).into()
        }
        (Type::Row(wanted), Datum::Record(fields), Schema::Record(record)) => {
            let field = |Field { name, kind }: &Field| match record.lookup.get(name) {
                Some(&at) => read(kind, &fields[at].1, &record.fields[at].schema, parsed),
                None => Some(Value::Null),
            };
            all(wanted.iter().map(field).collect())?
        }
        (Type::Array(element), Datum::Array(items), Schema::Array(array)) => {
            all(items.iter().map(|item| read(element, item, &array.items, parsed)).collect())?
        }
        (Type::Map(key, value), Datum::Map(entries), Schema::Map(map)) if **key == Type::String => {
            let mut entries = Vec::from_iter(entries);
            entries.sort_by_key(|(key, _)| *key);
            let entry = |(key, it): (&String, _)| {
                Some(Value::List(vec![key.clone().into(), read(value, it, &map.types, parsed)?]))
            };
            all(entries.into_iter().map(entry).collect())?
        }
        _ => return None,
    })
}

/// As in Flink, a plain `long` counts milliseconds.
fn microseconds(datum: &Datum) -> Option<i64> {
    match datum {
        Datum::TimestampMillis(it) | Datum::LocalTimestampMillis(it) | Datum::Long(it) => {
            it.checked_mul(MILLISECOND)
        }
        Datum::TimestampMicros(it) | Datum::LocalTimestampMicros(it) => Some(*it),
        Datum::TimestampNanos(it) | Datum::LocalTimestampNanos(it) => Some(it.div_euclid(1000)),
        _ => None,
    }
}

pub fn write_row(columns: &[Field], row: &[Value], parsed: &Parsed) -> Result<Datum, String> {
    let Schema::Record(record) = &parsed.schema else {
        return Err("the Avro schema must be a record's".into());
    };
    write_record(columns, row, record, parsed)
}

fn write_record(
    columns: &[Field],
    row: &[Value],
    record: &RecordSchema,
    parsed: &Parsed,
) -> Result<Datum, String> {
    let field = |RecordField { name, schema, .. }: &RecordField| {
        let at = columns.iter().position(|column| column.name == *name);
        let (kind, value) = at.map_or((&Type::Null, &Value::Null), |at| (&columns[at].kind, &row[at]));
        let misfit = || {
            let what = if value.is_null() { "NULL".into() } else { format!("this {kind}") };
            format!("the Avro schema's field `{name}` cannot hold {what}")
        };
        Ok((name.clone(), write(kind, value, schema, parsed).ok_or_else(misfit)?))
    };
    record.fields.iter().map(field).collect::<Result<_, _>>().map(Datum::Record)
}

fn write(kind: &Type, value: &Value, schema: &Schema, parsed: &Parsed) -> Option<Datum> {
    Some(match (parsed.resolve(schema), value, kind) {
        (Schema::Union(union), ..) => {
            let fits =
                |(at, variant)| Some(Datum::Union(at as u32, write(kind, value, variant, parsed)?.into()));
            union.variants().iter().enumerate().find_map(fits)?
        }
        (Schema::Null, Value::Null, _) => Datum::Null,
        (Schema::Boolean, Value::Boolean(flag), _) => Datum::Boolean(*flag),
        (Schema::Int, Value::Integer(number), _) if kind.is_integer() => {
            Datum::Int((*number).try_into().ok()?)
        }
        (Schema::Long, Value::Integer(number), _) if kind.is_integer() => Datum::Long(*number),
        (Schema::Float, Value::Float(number), _) => Datum::Float(*number as f32),
        (Schema::Double, Value::Float(number), _) => Datum::Double(*number),
        (Schema::String, Value::Text(text), _) => Datum::String(text.to_string()),
        (Schema::Uuid(_), Value::Text(text), _) => Datum::Uuid(text.parse().ok()?),
        (Schema::Enum(choices), Value::Text(text), _) => {
            Datum::Enum(choices.symbols.iter().position(|symbol| symbol == text)? as u32, text.to_string())
        }
        (Schema::Bytes, Value::Bytes(bytes), _) => Datum::Bytes(bytes.to_vec()),
        (Schema::Fixed(fixed), Value::Bytes(bytes), _) if fixed.size == bytes.len() => {
            Datum::Fixed(fixed.size, bytes.to_vec())
        }
        (Schema::Decimal(wanted), Value::Decimal(digits), _) => {
            let digits = decimal::rescale(*digits, kind.scale(), wanted.scale.try_into().ok()?)?;
            let spare_bits = if digits < 0 { digits.leading_ones() } else { digits.leading_zeros() } - 1;
            Datum::Decimal(apache_avro::Decimal::new(&digits.to_be_bytes()[spare_bits as usize / 8..]).ok()?)
        }
        (Schema::Date, Value::Integer(micros), Type::Date) => Datum::Date((micros / DAY).try_into().ok()?),
        (Schema::TimeMillis, Value::Integer(micros), Type::Time(_)) => {
            Datum::TimeMillis((micros / MILLISECOND) as i32)
        }
        (Schema::TimeMicros, Value::Integer(micros), Type::Time(_)) => Datum::TimeMicros(*micros),
        (schema, Value::Integer(micros), Type::Timestamp(_)) => match schema {
            Schema::TimestampMillis => Datum::TimestampMillis(micros.div_euclid(MILLISECOND)),
            Schema::LocalTimestampMillis => Datum::LocalTimestampMillis(micros.div_euclid(MILLISECOND)),
            Schema::TimestampMicros => Datum::TimestampMicros(*micros),
            Schema::LocalTimestampMicros => Datum::LocalTimestampMicros(*micros),
            _ => return None,
        },
        (Schema::Record(record), Value::List(items), Type::Row(fields)) => {
            write_record(fields, items, record, parsed).ok()?
        }
        (Schema::Array(array), Value::List(items), Type::Array(element)) => Datum::Array(
            items.iter().map(|item| write(element, item, &array.items, parsed)).collect::<Option<_>>()?,
        ),
        (Schema::Map(map), Value::List(entries), Type::Map(_, held)) => {
            let entry = |it: &Value| {
                Some((it.items()[0].text()?.to_owned(), write(held, &it.items()[1], &map.types, parsed)?))
            };
            Datum::Map(entries.iter().map(entry).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}
