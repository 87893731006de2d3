//! A file that cannot be added to once it is written: Parquet, Avro, gzip, or any in a bucket. It is made in
//! memory.
//!
//! A compressor takes far more memory than a few rows do, so a file gets one only when it has grown.

use std::io::{Read, Write};

use arrow::array::{Array, ArrayRef};
use arrow::error::ArrowError;
use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use isobar_dataflow::{Batch, Result};
use isobar_types::Value;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::{FileFormat, Parameters};
use crate::format::OutputForm;
use crate::format::avro::container::FileWriter;

/// About what a compressor holds.
const COMPRESSOR_BYTES: usize = 384 << 10;
/// Rows go from one Parquet file to another this many at a time.
const COPIED_ROWS: usize = 8192;

/// What the file holds so far, before and after it has got a compressor.
pub enum BufferedFile {
    Text(Vec<u8>),
    Zipped(GzEncoder<Vec<u8>>),
    /// Batches of columns, with their memory.
    Columns {
        batches: Vec<Vec<ArrayRef>>,
        memory: usize,
    },
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    Avro(FileWriter),
}

impl BufferedFile {
    pub fn new(table: &Parameters) -> Result<Self> {
        Ok(match &table.format {
            FileFormat::Parquet(_) => Self::Columns { batches: Vec::new(), memory: 0 },
            FileFormat::Avro(format) => Self::Avro(FileWriter::new(format)?),
            FileFormat::Text(format) => Self::Text(format.heading()?.into()),
        })
    }

    /// `columns` are those of `rows` that the file holds.
    pub fn add(&mut self, table: &Parameters, rows: &Batch, columns: Vec<ArrayRef>) -> Result<()> {
        match (&table.format, &mut *self) {
            (FileFormat::Parquet(format), Self::Parquet(writer)) => format.write(&columns, writer)?,
            (_, Self::Avro(writer)) => writer.add(&columns, rows.rows)?,
            (_, Self::Columns { batches, memory }) => {
                *memory += columns.iter().map(|column| column.get_array_memory_size()).sum::<usize>();
                batches.push(columns);
            }
            (FileFormat::Text(format), file) => {
                let mut text = String::new();
                for row in 0..rows.rows {
                    let values = columns.iter().map(|column| Value::at(column, row));
                    format.encode(OutputForm::AsFlink, rows.kind(row), values, &mut text)?;
                }
                file.add_text(text.as_bytes())?;
            }
            _ => unreachable!("invariant: a buffered file is of its table's format"),
        }
        if self.memory() as u64 >= table.file_bytes.min(COMPRESSOR_BYTES as u64) {
            self.compress(table)
        } else {
            Ok(())
        }
    }

    /// Adds all the rows of another file of the same table.
    pub fn add_file(&mut self, table: &Parameters, mut bytes: Vec<u8>) -> Result<()> {
        self.compress(table)?;
        match (&table.format, &mut *self) {
            (FileFormat::Text(format), file) => {
                if table.zips {
                    let zipped = std::mem::take(&mut bytes);
                    GzDecoder::new(&zipped[..]).read_to_end(&mut bytes).map_err(ArrowError::from)?;
                }
                file.add_text(bytes.strip_prefix(format.heading()?.as_bytes()).unwrap_or(&bytes))
            }
            (_, Self::Avro(writer)) => writer.add_file(&bytes),
            (_, Self::Parquet(writer)) => {
                for records in ParquetRecordBatchReader::try_new(Bytes::from(bytes), COPIED_ROWS)
                    .map_err(ArrowError::from)?
                {
                    writer.write(&records?).map_err(ArrowError::from)?;
                }
                Ok(())
            }
            _ => unreachable!("invariant: a buffered file is of its table's format"),
        }
    }

    fn add_text(&mut self, text: &[u8]) -> Result<()> {
        match self {
            Self::Text(bytes) => bytes.extend_from_slice(text),
            Self::Zipped(zipper) => zipper.write_all(text).map_err(ArrowError::from)?,
            _ => unreachable!("invariant: a buffered file is of its table's format"),
        }
        Ok(())
    }

    /// Gives it its compressor, if its format has one and it has none yet.
    fn compress(&mut self, table: &Parameters) -> Result<()> {
        match (&table.format, &*self) {
            (_, Self::Text(bytes)) if table.zips => {
                let mut zipper = GzEncoder::new(Vec::new(), Compression::default());
                zipper.write_all(bytes).map_err(ArrowError::from)?;
                *self = Self::Zipped(zipper);
            }
            (FileFormat::Parquet(format), Self::Columns { batches, .. }) => {
                let mut writer = format.writer()?;
                for columns in batches {
                    format.write(columns, &mut writer)?;
                }
                *self = Self::Parquet(writer.into());
            }
            _ => {}
        }
        Ok(())
    }

    /// About what the file would take if it ended now.
    pub fn size(&self) -> u64 {
        let bytes = match self {
            Self::Text(bytes) => bytes.len(),
            Self::Zipped(zipper) => zipper.get_ref().len(),
            Self::Columns { memory, .. } => *memory,
            Self::Parquet(writer) => writer.bytes_written() + writer.in_progress_size(),
            Self::Avro(writer) => writer.size(),
        };
        bytes as u64
    }

    /// In bytes.
    pub fn memory(&self) -> usize {
        match self {
            Self::Text(bytes) => bytes.capacity(),
            Self::Zipped(zipper) => zipper.get_ref().capacity() + COMPRESSOR_BYTES,
            Self::Columns { memory, .. } => *memory,
            Self::Parquet(writer) => writer.inner().capacity() + writer.memory_size(),
            Self::Avro(writer) => writer.memory(),
        }
    }

    /// The whole file.
    pub fn finish(mut self, table: &Parameters) -> Result<Vec<u8>> {
        self.compress(table)?;
        Ok(match self {
            Self::Text(bytes) => bytes,
            Self::Zipped(zipper) => zipper.finish().map_err(ArrowError::from)?,
            Self::Parquet(writer) => writer.into_inner().map_err(ArrowError::from)?,
            Self::Avro(writer) => writer.finish()?,
            Self::Columns { .. } => unreachable!("invariant: columns have been given to a writer"),
        })
    }
}
