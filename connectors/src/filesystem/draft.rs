//! A file that cannot be added to once it is written: Parquet, gzip, or any in a bucket. It is made in memory.

use std::io::Write;

use arrow::array::ArrayRef;
use arrow::error::ArrowError;
use flate2::Compression;
use flate2::write::GzEncoder;
use isobar_dataflow::{Batch, Result, Value};
use parquet::arrow::ArrowWriter;

use super::{FileFormat, Parameters};

pub enum Draft {
    Plain(Vec<u8>),
    Zipped(GzEncoder<Vec<u8>>),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
}

impl Draft {
    pub fn new(table: &Parameters) -> Result<Self> {
        let format = match &table.format {
            FileFormat::Parquet(format) => return Ok(Self::Parquet(format.writer()?.into())),
            FileFormat::Text(format) => format,
        };
        let mut draft = match table.zips {
            true => Self::Zipped(GzEncoder::new(Vec::new(), Compression::default())),
            false => Self::Plain(Vec::new()),
        };
        draft.add_text(&format.heading()?)?;
        Ok(draft)
    }

    /// `columns` are those of `rows` that the file holds.
    pub fn add(&mut self, format: &FileFormat, rows: &Batch, columns: &[ArrayRef]) -> Result<()> {
        match (format, self) {
            (FileFormat::Parquet(format), Self::Parquet(writer)) => format.write(columns, writer),
            (FileFormat::Text(format), draft) => {
                let mut text = String::new();
                for row in 0..rows.rows {
                    format.encode(
                        rows.kind(row),
                        columns.iter().map(|column| Value::at(column, row)),
                        &mut text,
                    )?;
                }
                draft.add_text(&text)
            }
            _ => unreachable!("invariant: a draft is of its table's format"),
        }
    }

    fn add_text(&mut self, text: &str) -> Result<()> {
        match self {
            Self::Plain(bytes) => bytes.extend_from_slice(text.as_bytes()),
            Self::Zipped(zipper) => zipper.write_all(text.as_bytes()).map_err(ArrowError::from)?,
            Self::Parquet(_) => unreachable!("invariant: Parquet takes columns"),
        }
        Ok(())
    }

    /// About what the file would take if it ended now.
    pub fn size(&self) -> u64 {
        let bytes = match self {
            Self::Plain(bytes) => bytes.len(),
            Self::Zipped(zipper) => zipper.get_ref().len(),
            Self::Parquet(writer) => writer.bytes_written() + writer.in_progress_size(),
        };
        bytes as u64
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Plain(bytes) => bytes,
            Self::Zipped(zipper) => zipper.finish().map_err(ArrowError::from)?,
            Self::Parquet(writer) => writer.into_inner().map_err(ArrowError::from)?,
        })
    }
}
