//! Between the few layouts in which isobar holds values and the many that Arrow gives a Parquet file's.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options, is_null, nullif};
use arrow::datatypes::{
    DataType, Decimal128Type, Field as ArrowField, FieldRef, Fields, Int64Type, TimeUnit,
};
use arrow::error::ArrowError;
use isobar_types::time::{self, DAY};
use isobar_types::{Field, Layout, Type, Value, column};

const NANOS_OUT_OF_RANGE: &str =
    "Parquet holds nanoseconds only from 1678 to 2261; declare the column with 6 fraction digits";
const NANOS_PER_MICRO: i64 = 1000;

type Converted = Result<ArrayRef, ArrowError>;

/// By its exact name, or else in another case.
pub fn find(fields: &Fields, name: &str) -> Option<usize> {
    fields
        .find(name)
        .map(|(at, _)| at)
        .or_else(|| fields.iter().position(|field| field.name().eq_ignore_ascii_case(name)))
}

/// What other programs hold the type as.
fn external_type(kind: &Type) -> DataType {
    match kind {
        Type::TinyInt => DataType::Int8,
        Type::SmallInt => DataType::Int16,
        Type::Int => DataType::Int32,
        Type::Float => DataType::Float32,
        Type::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
        Type::Date => DataType::Date32,
        Type::Time(_) => DataType::Time64(TimeUnit::Microsecond),
        Type::Timestamp(_) | Type::Zoned(..) => {
            let unit = if kind.has_nanos() { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
            DataType::Timestamp(unit, matches!(kind, Type::Zoned(..)).then(|| "UTC".into()))
        }
        Type::Row(fields) => DataType::Struct(external_fields(fields)),
        Type::Array(element) => {
            DataType::List(ArrowField::new("element", external_type(element), true).into())
        }
        Type::Map(key, value) => {
            let pair = vec![
                ArrowField::new("key", external_type(key), false),
                ArrowField::new("value", external_type(value), true),
            ];
            DataType::Map(ArrowField::new("key_value", DataType::Struct(pair.into()), false).into(), false)
        }
        _ => kind.arrow(),
    }
}

pub fn external_fields(fields: &[Field]) -> Fields {
    fields.iter().map(|field| ArrowField::new(&field.name, external_type(&field.kind), true)).collect()
}

/// The types that hold a file's columns whole.
pub fn fields_of(fields: &Fields) -> Result<Vec<Field>, String> {
    let field = |field: &FieldRef| {
        let unknown =
            || format!("no type holds `{}`, a {}; list the other columns", field.name(), field.data_type());
        Ok(Field::new(field.name(), type_of(field.data_type()).ok_or_else(unknown)?))
    };
    fields.iter().map(field).collect()
}

fn type_of(held: &DataType) -> Option<Type> {
    let digits = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    };
    Some(match held {
        DataType::Boolean => Type::Boolean,
        DataType::Int8 => Type::TinyInt,
        DataType::Int16 | DataType::UInt8 => Type::SmallInt,
        DataType::Int32 | DataType::UInt16 => Type::Int,
        DataType::Int64 | DataType::UInt32 => Type::BigInt,
        DataType::UInt64 => Type::Decimal(u64::MAX.ilog10() as u8 + 1, 0),
        DataType::Float16 | DataType::Float32 => Type::Float,
        DataType::Float64 => Type::Double,
        DataType::Decimal128(precision, scale) => Type::Decimal(*precision, u8::try_from(*scale).ok()?),
        DataType::Utf8 | DataType::Null => Type::String,
        DataType::Binary | DataType::FixedSizeBinary(_) => Type::Bytes,
        DataType::Date32 => Type::Date,
        DataType::Time32(unit) | DataType::Time64(unit) => Type::Time(digits(unit).min(6)),
        DataType::Timestamp(unit, None) => Type::Timestamp(digits(unit)),
        DataType::Timestamp(unit, Some(_)) => Type::Zoned(digits(unit), "UTC".into()),
        DataType::Struct(fields) => Type::Row(fields_of(fields).ok()?),
        DataType::List(element) => Type::Array(type_of(element.data_type())?.into()),
        DataType::Map(entries, _) => {
            let Type::Row(pair) = type_of(entries.data_type())? else { return None };
            let [key, value] = <[Field; 2]>::try_from(pair).ok()?;
            Type::Map(key.kind.into(), value.kind.into())
        }
        _ => return None,
    })
}

/// Fails where a value does not fit.
fn cast(column: &dyn Array, to: &DataType) -> Converted {
    cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// From a file's column to one of this type. A type that does not fit is a `SchemaError`.
pub fn import(kind: &Type, found: &ArrayRef) -> Converted {
    let list = |offsets, elements: ArrayRef| {
        let field = ArrowField::new_list_field(elements.data_type().clone(), true);
        Ok(Arc::new(ListArray::try_new(field.into(), offsets, elements, found.nulls().cloned())?) as ArrayRef)
    };
    match (kind, found.data_type()) {
        (_, DataType::Null) => Ok(new_null_array(&kind.arrow(), found.len())),
        (Type::String, DataType::Dictionary(..)) => Ok(found.clone()),
        (Type::Row(fields), DataType::Struct(theirs)) => {
            let import_field = |field: &Field| match find(theirs, &field.name) {
                Some(at) => import(&field.kind, &nullif(found.as_struct().column(at), &is_null(found)?)?),
                None => Ok(new_null_array(&field.kind.arrow(), found.len())),
            };
            let columns = fields.iter().map(import_field).collect::<Result<_, _>>()?;
            let present = found.nulls().cloned().unwrap_or_else(|| NullBuffer::new_valid(found.len()));
            Ok(column::from_fields(fields, columns, present))
        }
        (Type::Array(element), DataType::List(_)) => {
            let lists = found.as_list::<i32>();
            list(lists.offsets().clone(), import(element, lists.values())?)
        }
        (Type::Map(key, value), DataType::Map(..)) => {
            let maps = found.as_map();
            let pair = [Field::new("key", (**key).clone()), Field::new("value", (**value).clone())];
            let columns = vec![import(key, maps.keys())?, import(value, maps.values())?];
            let entries = column::from_fields(&pair, columns, NullBuffer::new_valid(maps.keys().len()));
            list(maps.offsets().clone(), entries)
        }
        (Type::Timestamp(_), DataType::Timestamp(..) | DataType::Date32) => import_timestamps(kind, found),
        (_, held) if fits(kind, held) => import_scalars(kind, found),
        (_, held) => Err(ArrowError::SchemaError(format!("{held} where the table has {kind}"))),
    }
}

/// Whether values that are `held` so can be read as this type, with no guess.
fn fits(kind: &Type, held: &DataType) -> bool {
    match kind {
        Type::String | Type::Bytes => {
            matches!(held, DataType::Utf8 | DataType::Binary | DataType::FixedSizeBinary(_))
        }
        Type::Float | Type::Double => held.is_numeric(),
        Type::Decimal(..) => held.is_numeric() && !held.is_floating(),
        Type::Date => *held == DataType::Date32,
        Type::Time(_) => matches!(held, DataType::Time32(_) | DataType::Time64(_)),
        Type::Boolean => *held == DataType::Boolean,
        _ => kind.is_integer() && held.is_integer(),
    }
}

fn import_scalars(kind: &Type, found: &ArrayRef) -> Converted {
    let exact = cast(found, &external_type(kind))?;
    let integers = |change: &dyn Fn(i64) -> i64| {
        Ok(Arc::new(column::integers(&cast(&exact, &DataType::Int64)?).unary::<_, Int64Type>(change))
            as ArrayRef)
    };
    match kind {
        Type::Decimal(..) => Ok(column::from_decimals(column::decimals(&exact).clone())),
        Type::Date => integers(&|days| days.saturating_mul(DAY)),
        Type::Time(digits) => integers(&|micros| time::truncate(micros, *digits)),
        _ => cast(&exact, &kind.arrow()),
    }
}

/// Arrow's own cast would round a time before 1970 up.
fn import_timestamps(kind: &Type, found: &ArrayRef) -> Converted {
    let nanos_each: i64 = match found.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1,
        DataType::Timestamp(TimeUnit::Microsecond, _) => NANOS_PER_MICRO,
        DataType::Timestamp(TimeUnit::Millisecond, _) => time::MILLISECOND * NANOS_PER_MICRO,
        DataType::Timestamp(TimeUnit::Second, _) => time::SECOND * NANOS_PER_MICRO,
        _ => DAY * NANOS_PER_MICRO,
    };
    let counts = cast(found, &DataType::Int64)?;
    let counts = column::integers(&counts);
    let too_far = || ArrowError::CastError("it is too far from 1970".into());
    let precision = kind.time_precision().unwrap_or(6);
    if kind.has_nanos() {
        let nanos = |count| kind.time_at(i128::from(count) * i128::from(nanos_each))?.digits();
        return Ok(column::from_decimals(
            counts.try_unary::<_, Decimal128Type, _>(|count| nanos(count).ok_or_else(too_far))?,
        ));
    }
    let micros = |count: i64| {
        if nanos_each == 1 {
            Some(count.div_euclid(NANOS_PER_MICRO))
        } else {
            count.checked_mul(nanos_each / NANOS_PER_MICRO)
        }
    };
    let truncated = |count| {
        Ok::<_, ArrowError>(time::truncate(
            micros(count).filter(|micros| *micros > i64::MIN / 2).ok_or_else(too_far)?,
            precision,
        ))
    };
    Ok(Arc::new(counts.try_unary::<_, Int64Type, _>(truncated)?))
}

/// An INT96 is read in microseconds, which reach any year. `fine` is the same in nanoseconds that wrap round,
/// and gives the last digits.
pub fn add_last_digits(coarse: Value<'_>, fine: Value<'_>) -> Value<'static> {
    match (coarse, fine) {
        (Value::Decimal(coarse), Value::Decimal(fine)) => {
            (coarse + i128::from((fine as i64).wrapping_sub(coarse as i64))).into()
        }
        (Value::List(coarse), Value::List(fine)) => Value::List(
            coarse.into_iter().zip(fine).map(|(coarse, fine)| add_last_digits(coarse, fine)).collect(),
        ),
        (coarse, _) => coarse.into_owned(),
    }
}

/// From a column of this type to one of its [`external_type`].
pub fn export(kind: &Type, own: &ArrayRef) -> Converted {
    export_as(kind, own, &external_type(kind))
}

/// The same to a type of that shape, whose numbers may be wider and whose fields may be required.
pub fn export_as(kind: &Type, own: &ArrayRef, held: &DataType) -> Converted {
    let children = |kinds: &mut dyn Iterator<Item = &Type>, rows: &ArrayRef, fields: Fields| {
        let parts = kinds.zip(rows.as_struct().columns()).zip(&fields);
        let columns = parts.map(|((kind, child), field)| export_as(kind, child, field.data_type()));
        StructArray::try_new(fields.clone(), columns.collect::<Result<_, _>>()?, rows.nulls().cloned())
    };
    let lists = (kind.layout() == Layout::Nested).then(|| own.as_list_opt::<i32>()).flatten();
    Ok(match (kind, held.clone(), lists) {
        (Type::Row(fields), DataType::Struct(named), _) => {
            Arc::new(children(&mut fields.iter().map(|field| &field.kind), own, named)?)
        }
        (Type::Array(element), DataType::List(field), Some(lists)) => {
            let elements = export_as(element, lists.values(), field.data_type())?;
            Arc::new(ListArray::try_new(field, lists.offsets().clone(), elements, own.nulls().cloned())?)
        }
        (Type::Map(key, value), DataType::Map(field, _), Some(lists)) => {
            let DataType::Struct(pair) = field.data_type().clone() else {
                unreachable!("invariant: an entry is a pair")
            };
            let entries = children(&mut [&**key, value].into_iter(), lists.values(), pair)?;
            Arc::new(MapArray::try_new(field, lists.offsets().clone(), entries, own.nulls().cloned(), false)?)
        }
        (Type::Decimal(..), held, _) => Arc::new(column::decimals(own).clone().with_data_type(held)),
        (_, held, _) if kind.has_nanos() => {
            let too_far = |_| ArrowError::CastError(NANOS_OUT_OF_RANGE.into());
            cast(
                &column::decimals(own)
                    .try_unary::<_, Int64Type, _>(|nanos| i64::try_from(nanos).map_err(too_far))?,
                &held,
            )?
        }
        (Type::Date, held, _) => cast(
            &cast(&column::integers(own).unary::<_, Int64Type>(|micros| micros / DAY), &DataType::Int32)?,
            &held,
        )?,
        (_, held, _) => cast(own, &held)?,
    })
}
