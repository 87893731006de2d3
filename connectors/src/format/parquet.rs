//! Between a table's columns and those of a Parquet file, which are matched by name. `convert` changes their
//! types.

mod convert;
pub(crate) mod options;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use isobar_dataflow::{Batch, ColumnFilter, Result, TableSpec};
use isobar_types::{Field, Type};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};

use super::{FileFormat, Format, Plan};
use crate::{OptionSpec, Options, Planned};
#[cfg(feature = "iceberg")]
pub use convert::export_as;
pub use convert::{add_last_digits, fields_of, find, import};
use convert::{export, external_fields};

pub const NAME: &str = "parquet";

/// Why a file's column cannot be read as the table's.
#[derive(Debug, thiserror::Error)]
pub enum ColumnError {
    #[error("column `{name}`: the file has {found}; declare a type that fits")]
    WrongType { name: String, found: String },
    #[error("column `{name}`: a value is not a valid {kind} ({cause}); declare a type that can hold it")]
    WrongValue { name: String, kind: Type, cause: ArrowError },
}

/// How one table is read from Parquet, and written as Parquet.
#[derive(Clone, Serialize, Deserialize)]
pub struct Parquet {
    pub wanted: Vec<Field>,
    /// As the `parquet` crate spells it.
    compression: String,
    /// The columns as a sink writes them, which tells an instant from a local time. Version 1 has none.
    #[serde(default)]
    written: Option<Vec<Field>>,
    /// For a source: the rows of a row group are skipped if its statistics show that they all fail one of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<ColumnFilter>,
    /// For a source: whether text that a file holds as a dictionary stays so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_dictionaries: bool,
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
        let written = Some(table.declared_columns());
        let filters =
            Vec::from_iter(table.filters.into_iter().filter(|filter| table.columns.contains(&filter.column)));
        Ok(Self {
            written,
            wanted: table.columns,
            compression,
            filters,
            keeps_dictionaries: table.takes_dictionaries,
        })
    }

    fn written(&self) -> &[Field] {
        self.written.as_ref().unwrap_or(&self.wanted)
    }

    /// A column that the file lacks is NULL.
    pub fn read(&self, records: &RecordBatch) -> std::result::Result<Batch, ColumnError> {
        let column = |Field { name, kind }: &Field| {
            let Some(at) = find(records.schema_ref().fields(), name) else {
                return Ok(new_null_array(&kind.arrow(), records.num_rows()));
            };
            import(kind, records.column(at)).map_err(|error| match error {
                ArrowError::SchemaError(found) => ColumnError::WrongType { name: name.clone(), found },
                cause => ColumnError::WrongValue { name: name.clone(), kind: kind.clone(), cause },
            })
        };
        Ok(Batch::new(
            self.wanted.iter().map(column).collect::<std::result::Result<_, _>>()?,
            records.num_rows(),
        ))
    }

    /// Begins a file in memory.
    pub fn writer(&self) -> Result<ArrowWriter<Vec<u8>>> {
        let compression: Compression = self.compression.parse().map_err(ArrowError::from)?;
        let properties = WriterProperties::builder().set_compression(compression).build();
        let schema = Arc::new(Schema::new(external_fields(self.written())));
        Ok(ArrowWriter::try_new(Vec::new(), schema, Some(properties)).map_err(ArrowError::from)?)
    }

    pub fn write(&self, columns: &[ArrayRef], writer: &mut ArrowWriter<Vec<u8>>) -> Result<()> {
        let columns = self.written().iter().zip(columns).map(|(field, column)| export(&field.kind, column));
        let schema = Arc::new(Schema::new(external_fields(self.written())));
        let records = RecordBatch::try_new(schema, columns.collect::<std::result::Result<_, _>>()?)?;
        Ok(writer.write(&records).map_err(ArrowError::from)?)
    }
}
