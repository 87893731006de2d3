//! A Parquet file of rows or of deleted keys: how it is written, and what a manifest says of it.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use isobar_dataflow::Result;
use isobar_types::{Value, decimal};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::statistics::Statistics;
use serde::{Deserialize, Serialize};

use super::partition::to_bytes;
use super::schema::id_of;

/// Rows wait until they have this size. A job may have many partitions, and each one's encoder takes more memory than
/// that, and pushes the others out of the processor's cache.
const UNENCODED_BYTES: usize = 2 << 20;

/// What a writer tells the committer of a file. Checkpoints hold it as postcard.
#[derive(Serialize, Deserialize)]
pub struct DataFile {
    pub table_uuid: String,
    pub location: String,
    pub spec_id: i32,
    pub partition: Vec<Value<'static>>,
    /// If it has deleted keys, the ids of their fields.
    pub equality_ids: Vec<i32>,
    pub rows: i64,
    pub bytes: i64,
    pub columns: Vec<ColumnMetrics>,
}

/// By these a reader skips files. Only a column that is not nested has them.
#[derive(Serialize, Deserialize)]
pub struct ColumnMetrics {
    pub id: i32,
    pub nulls: i64,
    /// No value is below the first, or above the second.
    pub bounds: Option<[Vec<u8>; 2]>,
}

/// A file that is being built in memory.
pub struct OpenFile {
    schema: SchemaRef,
    codec: Compression,
    unencoded: Vec<RecordBatch>,
    unencoded_bytes: usize,
    writer: Option<ArrowWriter<Vec<u8>>>,
}

/// A whole file, which is yet to be stored.
pub struct Encoded {
    pub bytes: Vec<u8>,
    pub rows: i64,
    pub columns: Vec<ColumnMetrics>,
}

impl OpenFile {
    pub fn new(schema: SchemaRef, codec: Compression) -> Self {
        Self { schema, codec, unencoded: Vec::new(), unencoded_bytes: 0, writer: None }
    }

    pub fn add(&mut self, rows: RecordBatch) -> Result<()> {
        self.unencoded_bytes += rows.get_array_memory_size();
        self.unencoded.push(rows);
        if self.unencoded_bytes > UNENCODED_BYTES {
            self.writer = Some(self.encode()?);
        }
        Ok(())
    }

    /// Takes the encoder, with all rows in it.
    fn encode(&mut self) -> Result<ArrowWriter<Vec<u8>>> {
        let open = || {
            let properties = WriterProperties::builder().set_compression(self.codec).build();
            let options =
                ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
            ArrowWriter::try_new_with_options(Vec::new(), self.schema.clone(), options)
        };
        let mut writer = self.writer.take().map_or_else(open, Ok).map_err(ArrowError::from)?;
        self.unencoded.drain(..).try_for_each(|rows| writer.write(&rows)).map_err(ArrowError::from)?;
        self.unencoded_bytes = 0;
        Ok(writer)
    }

    /// About what the file would take if it ended now.
    pub fn size(&self) -> usize {
        self.unencoded_bytes
            + self.writer.as_ref().map_or(0, |writer| writer.bytes_written() + writer.in_progress_size())
    }

    pub fn memory(&self) -> usize {
        self.unencoded_bytes
            + self.writer.as_ref().map_or(0, |writer| writer.bytes_written() + writer.memory_size())
    }

    pub fn finish(mut self) -> Result<Encoded> {
        let mut writer = self.encode()?;
        let footer = writer.finish().map_err(ArrowError::from)?;
        let flat = self.schema.fields().iter().filter(|field| !field.data_type().is_nested());
        let columns = flat.filter_map(|field| metrics(&footer, id_of(field), field.data_type())).collect();
        Ok(Encoded {
            bytes: std::mem::take(writer.inner_mut()),
            rows: footer.file_metadata().num_rows(),
            columns,
        })
    }
}

/// Those of all row groups together. The encoder cuts long text short, and rounds an upper bound up.
fn metrics(footer: &ParquetMetaData, id: i32, held: &DataType) -> Option<ColumnMetrics> {
    let leaves = footer.file_metadata().schema_descr().columns();
    let at = leaves.iter().position(|leaf| leaf.get_basic_info().id() == id)?;
    let mut nulls = 0;
    let mut bounds = Vec::new();
    for group in footer.row_groups() {
        let statistics = group.column(at).statistics()?;
        let group_nulls = statistics.null_count_opt()? as i64;
        nulls += group_nulls;
        if group_nulls < group.num_rows() {
            bounds.push(bounds_of(statistics, held));
        }
    }
    let values = bounds.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default().concat();
    let bounds = values
        .iter()
        .min()
        .zip(values.iter().max())
        .map(|(least, most)| [least, most].map(|value| to_bytes(value, held)));
    Some(ColumnMetrics { id, nulls, bounds })
}

/// Floats get none, since theirs leave out NaN.
fn bounds_of(statistics: &Statistics, held: &DataType) -> Option<[Value<'static>; 2]> {
    let is_decimal = matches!(held, DataType::Decimal128(..));
    let number = |number: i64| if is_decimal { Value::Decimal(number.into()) } else { number.into() };
    let [least, most] = match statistics {
        Statistics::Boolean(found) => {
            [found.min_opt(), found.max_opt()].map(|bound| Some(Value::from(*bound?)))
        }
        Statistics::Int32(found) => {
            [found.min_opt(), found.max_opt()].map(|bound| Some(number((*bound?).into())))
        }
        Statistics::Int64(found) => [found.min_opt(), found.max_opt()].map(|bound| Some(number(*bound?))),
        Statistics::ByteArray(_) | Statistics::FixedLenByteArray(_) => {
            [statistics.min_bytes_opt(), statistics.max_bytes_opt()].map(|bound| {
                if is_decimal {
                    decimal::from_bytes(bound?).map(Value::Decimal)
                } else {
                    Some(Value::Bytes(bound?.to_vec().into()))
                }
            })
        }
        _ => return None,
    };
    Some([least?, most?])
}
