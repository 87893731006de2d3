//! Between a table's columns and those of a Parquet file, which are matched by name.

pub(crate) mod options;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options, is_null, nullif};
use arrow::datatypes::{DataType, Decimal128Type, Field as ArrowField, Fields, Int64Type, Schema, TimeUnit};
use arrow::error::ArrowError;
use isobar_dataflow::{Batch, Result, TableSpec};
use isobar_types::time::{self, DAY};
use isobar_types::{Field, Layout, Type, Value, column};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};

use super::{FileFormat, Format, Plan};
use crate::{OptionSpec, Options, Planned};

pub const NAME: &str = "parquet";

type Converted = std::result::Result<ArrayRef, ArrowError>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Parquet {
    pub wanted: Vec<Field>,
    /// As the `parquet` crate spells it.
    compression: String,
    /// The columns as a sink writes them, which tells an instant from a local time. Version 1 has none.
    #[serde(default)]
    written: Option<Vec<Field>>,
}

/// `parquet`.
pub struct ParquetFormat;

impl Format for ParquetFormat {
    fn name(&self) -> &'static str {
        NAME
    }

    fn options(&self) -> Vec<OptionSpec> {
        options::all()
    }

    fn files(&self) -> Option<Plan<FileFormat>> {
        Some(|table, wanted, options| Parquet::plan(table, wanted, options).map(FileFormat::Parquet))
    }
}

impl Parquet {
    pub fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<Self> {
        let compression = options.value(&options::COMPRESSION)?.to_owned();
        let table = table.select(wanted);
        Ok(Self { written: Some(table.declared_columns()), wanted: table.columns, compression })
    }

    fn written(&self) -> &[Field] {
        self.written.as_ref().unwrap_or(&self.wanted)
    }

    /// A column that the file lacks is NULL.
    pub fn read(&self, records: &RecordBatch) -> std::result::Result<Batch, String> {
        let column = |Field { name, kind }: &Field| {
            let Some(at) = find(records.schema_ref().fields(), name) else {
                return Ok(new_null_array(&kind.arrow(), records.num_rows()));
            };
            import(kind, records.column(at)).map_err(|error| match error {
                ArrowError::SchemaError(found) => format!("column `{name}`: the file has {found}; declare a type that fits"),
                other => format!("column `{name}`: a value is not a valid {kind} ({other}); declare a type that can hold it"),
            })
        };
        Ok(Batch::new(
            self.wanted.iter().map(column).collect::<std::result::Result<_, _>>()?,
            records.num_rows(),
        ))
    }

    pub fn writer(&self) -> Result<ArrowWriter<Vec<u8>>> {
        let compression: Compression = self.compression.parse().map_err(ArrowError::from)?;
        let properties = WriterProperties::builder().set_compression(compression).build();
        let schema = Arc::new(Schema::new(outer_fields(self.written())));
        Ok(ArrowWriter::try_new(Vec::new(), schema, Some(properties)).map_err(ArrowError::from)?)
    }

    pub fn write(&self, columns: &[ArrayRef], writer: &mut ArrowWriter<Vec<u8>>) -> Result<()> {
        let columns = self.written().iter().zip(columns).map(|(field, column)| export(&field.kind, column));
        let schema = Arc::new(Schema::new(outer_fields(self.written())));
        let records = RecordBatch::try_new(schema, columns.collect::<std::result::Result<_, _>>()?)?;
        Ok(writer.write(&records).map_err(ArrowError::from)?)
    }
}

/// By its exact name, or else in another case.
pub fn find(fields: &Fields, name: &str) -> Option<usize> {
    fields
        .find(name)
        .map(|(at, _)| at)
        .or_else(|| fields.iter().position(|it| it.name().eq_ignore_ascii_case(name)))
}

/// What other programs hold the type as.
fn outer(kind: &Type) -> DataType {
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
        Type::Row(fields) => DataType::Struct(outer_fields(fields)),
        Type::Array(element) => DataType::List(ArrowField::new("element", outer(element), true).into()),
        Type::Map(key, value) => {
            let pair =
                vec![ArrowField::new("key", outer(key), false), ArrowField::new("value", outer(value), true)];
            DataType::Map(ArrowField::new("key_value", DataType::Struct(pair.into()), false).into(), false)
        }
        _ => kind.arrow(),
    }
}

fn outer_fields(fields: &[Field]) -> Fields {
    fields.iter().map(|field| ArrowField::new(&field.name, outer(&field.kind), true)).collect()
}

/// Fails where a value does not fit.
fn cast(column: &dyn Array, to: &DataType) -> Converted {
    cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() })
}

fn import(kind: &Type, found: &ArrayRef) -> Converted {
    let list = |offsets, elements: ArrayRef| {
        let field = ArrowField::new_list_field(elements.data_type().clone(), true);
        Ok(Arc::new(ListArray::try_new(field.into(), offsets, elements, found.nulls().cloned())?) as ArrayRef)
    };
    let held = found.data_type();
    let fits = match (kind, held) {
        (_, DataType::Null) => return Ok(new_null_array(&kind.arrow(), found.len())),
        (Type::Row(fields), DataType::Struct(theirs)) => {
            let field = |it: &Field| match find(theirs, &it.name) {
                Some(at) => import(&it.kind, &nullif(found.as_struct().column(at), &is_null(found)?)?),
                None => Ok(new_null_array(&it.kind.arrow(), found.len())),
            };
            let present = found.nulls().cloned().unwrap_or_else(|| NullBuffer::new_valid(found.len()));
            return Ok(column::from_fields(
                fields,
                fields.iter().map(field).collect::<std::result::Result<_, _>>()?,
                present,
            ));
        }
        (Type::Array(element), DataType::List(_)) => {
            let lists = found.as_list::<i32>();
            return list(lists.offsets().clone(), import(element, lists.values())?);
        }
        (Type::Map(key, value), DataType::Map(..)) => {
            let (maps, pair) = (
                found.as_map(),
                [Field::new("key", (**key).clone()), Field::new("value", (**value).clone())],
            );
            let columns = vec![import(key, maps.keys())?, import(value, maps.values())?];
            return list(
                maps.offsets().clone(),
                column::from_fields(&pair, columns, NullBuffer::new_valid(maps.keys().len())),
            );
        }
        (Type::String | Type::Bytes, _) => {
            matches!(held, DataType::Utf8 | DataType::Binary | DataType::FixedSizeBinary(_))
        }
        (Type::Float | Type::Double, _) => held.is_numeric(),
        (Type::Decimal(..), _) => held.is_numeric() && !held.is_floating(),
        (Type::Timestamp(_), DataType::Timestamp(..) | DataType::Date32) => {
            return import_timestamps(kind, found);
        }
        (Type::Date, DataType::Date32) => true,
        (Type::Time(_), DataType::Time32(_) | DataType::Time64(_)) | (Type::Boolean, DataType::Boolean) => {
            true
        }
        _ => kind.is_integer() && held.is_integer(),
    };
    if !fits {
        return Err(ArrowError::SchemaError(format!("{held} where the table has {kind}")));
    }
    let exact = cast(found, &outer(kind))?;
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
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1000,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000_000,
        DataType::Timestamp(TimeUnit::Second, _) => 1_000_000_000,
        _ => DAY * 1000,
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
        if nanos_each == 1 { Some(count.div_euclid(1000)) } else { count.checked_mul(nanos_each / 1000) }
    };
    let truncated = |count| {
        Ok::<_, ArrowError>(time::truncate(
            micros(count).filter(|it| *it > i64::MIN / 2).ok_or_else(too_far)?,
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
        (Value::List(coarse), Value::List(fine)) => {
            Value::List(coarse.into_iter().zip(fine).map(|(a, b)| add_last_digits(a, b)).collect())
        }
        (coarse, _) => coarse.into_owned(),
    }
}

fn export(kind: &Type, own: &ArrayRef) -> Converted {
    let children = |kinds: &mut dyn Iterator<Item = &Type>, rows: &ArrayRef| {
        kinds
            .zip(rows.as_struct().columns())
            .map(|(kind, it)| export(kind, it))
            .collect::<std::result::Result<Vec<_>, _>>()
    };
    let lists = (kind.layout() == Layout::Nested).then(|| own.as_list_opt::<i32>()).flatten();
    Ok(match (kind, outer(kind), lists) {
        (Type::Row(fields), DataType::Struct(named), _) => Arc::new(StructArray::try_new(
            named,
            children(&mut fields.iter().map(|it| &it.kind), own)?,
            own.nulls().cloned(),
        )?),
        (Type::Array(element), DataType::List(field), Some(lists)) => Arc::new(ListArray::try_new(
            field,
            lists.offsets().clone(),
            export(element, lists.values())?,
            own.nulls().cloned(),
        )?),
        (Type::Map(key, value), DataType::Map(field, _), Some(lists)) => {
            let DataType::Struct(pair) = field.data_type().clone() else {
                unreachable!("invariant: an entry is a pair")
            };
            let entries = StructArray::try_new(
                pair,
                children(&mut [&**key, value].into_iter(), lists.values())?,
                None,
            )?;
            Arc::new(MapArray::try_new(field, lists.offsets().clone(), entries, own.nulls().cloned(), false)?)
        }
        (Type::Decimal(..), held, _) => Arc::new(column::decimals(own).clone().with_data_type(held)),
        (_, held, _) if kind.has_nanos() => {
            let too_far = |_| {
                ArrowError::CastError("Parquet holds nanoseconds only from 1678 to 2261; declare the column with 6 fraction digits".into())
            };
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
