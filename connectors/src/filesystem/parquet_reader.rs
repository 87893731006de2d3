//! Reads the wanted columns of one Parquet file, from any row on.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use isobar_dataflow::{Chunk, Reading, Result, Spout, Trace, Wake};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::file::reader::{ChunkReader, Length};

use super::reader::{Place, name_of};
use super::store::Store;
use crate::format::parquet::{self as columns, Parquet};

const BATCH_ROWS: usize = 8192;

pub struct ParquetReader {
    name: String,
    format: Arc<Parquet>,
    /// `None` for a preview, which warns of nothing.
    split: Option<usize>,
    batches: ParquetRecordBatchReader,
    passed: usize,
    /// Its rows and its bytes.
    fingerprint: (usize, u64),
}

impl ParquetReader {
    pub fn open(
        store: &Store,
        path: &Path,
        format: &Parquet,
        split: Option<usize>,
        place: Option<&Place>,
    ) -> Result<Self> {
        let (name, size) = (name_of(path), store.size(path)?.unwrap_or(0));
        let unreadable = |error| format!("cannot read {name} as Parquet: {error}");
        // What Arrow notes in a file would bring in more layouts of the same values.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let file = Ranges { store: store.clone(), path: path.to_owned(), size };
        let builder =
            ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).map_err(unreadable)?;
        let fingerprint = (builder.metadata().file_metadata().num_rows() as usize, size);
        if let Some(place) = place {
            place.check(fingerprint, "row")?;
        }
        let roots = format.wanted.iter().filter_map(|column| {
            let found = columns::find(builder.schema().fields(), &column.name);
            if found.is_none() && split.is_some() {
                tracing::warn!("{name} has no column `{}`, so that is NULL in its rows.", column.name);
            }
            found
        });
        let (mask, passed) = (
            ProjectionMask::roots(builder.parquet_schema(), roots),
            place.map_or(0, |it| it.offset as usize),
        );
        let batches = builder
            .with_projection(mask)
            .with_batch_size(BATCH_ROWS)
            .with_offset(passed)
            .build()
            .map_err(unreadable)?;
        Ok(Self { name, format: format.clone().into(), split, batches, passed, fingerprint })
    }

    pub fn next(&mut self) -> Result<Reading> {
        let Some(records) = self.batches.next() else { return Ok(Reading::Ended) };
        let (name, format, split, first) =
            (self.name.clone(), self.format.clone(), self.split.unwrap_or(0), self.passed + 1);
        let records =
            records.map_err(|error| format!("cannot read {name} past its row {}: {error}", self.passed))?;
        let place = Place {
            file: name.clone(),
            offset: self.passed as u64,
            line: first,
            fingerprint: self.fingerprint,
        };
        self.passed += records.num_rows();
        Ok(Reading::Chunk(Box::new(move || {
            let batch = format.read(&records).map_err(|problem| format!("{name}, {problem}"))?;
            let chunk = Chunk::generated(batch.clone()).starting_at(&place);
            let locate = move |row| Trace {
                position: format!("{name}, row {}", first + row),
                ..Trace::of(&batch, row, &format.wanted)
            };
            Ok(Chunk { split, locate: Box::new(locate), ..chunk })
        })))
    }
}

impl Spout for ParquetReader {
    fn read(&mut self, _: usize, _: &Wake) -> Result<Reading> {
        self.next()
    }
}

struct Ranges {
    store: Store,
    path: PathBuf,
    size: u64,
}

impl Length for Ranges {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Ranges {
    type T = BufReader<Box<dyn Read + Send>>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::new(self.store.open(&self.path, start)?))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        if start.saturating_add(length as u64) > self.size {
            return Err(parquet::errors::ParquetError::EOF("the file has been cut short".into()));
        }
        let mut bytes = vec![0; length];
        self.store.open(&self.path, start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
