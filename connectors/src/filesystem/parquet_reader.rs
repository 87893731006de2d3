//! Reads the wanted columns of one Parquet file, from any row on.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use bytes::Bytes;
use isobar_dataflow::{Batch, Chunk, Error, Result, Trace};
use isobar_types::{Type, Value, column};
use parking_lot::Mutex;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::file::OpenFile;
use super::position::Place;
use super::reader::{Decode, Locate};
use crate::format::parquet::{self as columns, Parquet};

const BATCH_ROWS: usize = 8192;
/// Each column's pages are fetched this far ahead, and those of all columns no further than the second.
const AHEAD_BYTES: u64 = 8 << 20;
const ALL_AHEAD_BYTES: u64 = 32 << 20;

pub struct ParquetReader {
    name: String,
    format: Arc<Parquet>,
    /// `None` for a preview, which warns of nothing.
    split: Option<usize>,
    batches: ParquetRecordBatchReader,
    /// The same rows with each INT96 in nanoseconds, if the table wants that many digits.
    fine_batches: Option<ParquetRecordBatchReader>,
    passed: usize,
    /// Its rows and its bytes.
    fingerprint: (usize, u64),
}

impl ParquetReader {
    pub fn open(
        file: &OpenFile,
        format: &Parquet,
        split: Option<usize>,
        place: Option<&Place>,
    ) -> Result<Self> {
        let name = file.entry.name();
        let unreadable = |error| Error::from(format!("cannot read {name} as Parquet: {error}"));
        // What Arrow notes in a file would bring in more layouts of the same values.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut pages =
            Pages { file: file.clone(), chunks: Arc::default(), ahead: 0, fetched: Arc::default() };
        let found = ArrowReaderMetadata::load(&pages, options.clone()).map_err(unreadable)?;
        let fingerprint = (found.metadata().file_metadata().num_rows() as usize, file.entry.size);
        if let Some(place) = place {
            place.check(fingerprint, "row")?;
        }
        let roots = format.wanted.iter().filter_map(|column| {
            let root = columns::find(found.schema().fields(), &column.name);
            if root.is_none() && split.is_some() {
                tracing::warn!("{name} has no column `{}`, so that is NULL in its rows.", column.name);
            }
            root
        });
        let mask = ProjectionMask::roots(found.parquet_schema(), roots);
        pages.expect(&found, &mask);

        let passed = place.map_or(0, |place| place.offset as usize);
        let batches = |metadata: ArrowReaderMetadata| {
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(pages.clone(), metadata);
            builder.with_projection(mask.clone()).with_batch_size(BATCH_ROWS).with_offset(passed).build()
        };
        let leaves = found.parquet_schema().columns().iter();
        let is_int96 = Vec::from_iter(leaves.map(|leaf| leaf.physical_type() == Physical::INT96));
        let (batches, fine_batches) = if is_int96.contains(&true) {
            let mut is_int96 = is_int96.into_iter();
            let fields =
                Fields::from_iter(found.schema().fields().iter().map(|it| in_micros(it, &mut is_int96)));
            let coarse = ArrowReaderMetadata::try_new(
                found.metadata().clone(),
                options.with_schema(Schema::new(fields).into()),
            );
            let wants_nanos = format.wanted.iter().any(|column| column.kind.contains(&Type::has_nanos));
            (coarse.and_then(batches), wants_nanos.then(|| batches(found)))
        } else {
            (batches(found), None)
        };
        Ok(Self {
            batches: batches.map_err(unreadable)?,
            fine_batches: fine_batches.transpose().map_err(unreadable)?,
            name,
            format: format.clone().into(),
            split,
            passed,
            fingerprint,
        })
    }

    /// `None` at the end.
    pub fn next(&mut self) -> Result<Option<Decode>> {
        let unreadable =
            |error| Error::Final(format!("cannot read {} past its row {}: {error}", self.name, self.passed));
        let Some(records) = self.batches.next().transpose().map_err(unreadable)? else { return Ok(None) };
        let fine = self.fine_batches.as_mut().and_then(Iterator::next).transpose().map_err(unreadable)?;
        let place = Place {
            has_header: None,
            file: self.name.clone(),
            offset: self.passed as u64,
            line: self.passed + 1,
            fingerprint: self.fingerprint,
        };
        self.passed += records.num_rows();
        let (format, split) = (self.format.clone(), self.split.unwrap_or(0));
        Ok(Some(Box::new(move || {
            let (name, first) = (place.file.clone(), place.line);
            let batch =
                import(&format, &records, fine.as_ref()).map_err(|problem| format!("{name}, {problem}"))?;
            let chunk = Chunk::generated(batch.clone());
            let locate = move |row| Trace {
                position: format!("{name}, row {}", first + row),
                ..Trace::of(&batch, row, &format.wanted)
            };
            Ok((
                Chunk { split, locate: Box::new(locate), ..chunk },
                Box::new(move |_| place.clone()) as Locate,
            ))
        })))
    }
}

fn import(
    format: &Parquet,
    records: &RecordBatch,
    fine: Option<&RecordBatch>,
) -> std::result::Result<Batch, String> {
    let mut batch = format.read(records)?;
    let Some(fine) = fine.map(|records| format.read(records)).transpose()? else { return Ok(batch) };
    for (at, field) in
        format.wanted.iter().enumerate().filter(|(_, field)| field.kind.contains(&Type::has_nanos))
    {
        let exact = |row| {
            columns::add_last_digits(Value::at(&batch.columns[at], row), Value::at(&fine.columns[at], row))
        };
        let cut = |value: Value<'static>| {
            value.nanos().filter(|_| field.kind.has_nanos()).map_or(Some(value), |it| field.kind.time_at(it))
        };
        batch.columns[at] =
            column::build(&field.kind, (0..batch.rows).map(|row| Value::from(cut(exact(row)))));
    }
    Ok(batch)
}

/// Nanoseconds in 64 bits reach only from 1678 to 2261, and an INT96 any year. `is_int96` tells of each leaf in turn.
fn in_micros(field: &FieldRef, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|it| in_micros(it, is_int96)).collect())
        }
        DataType::List(element) => DataType::List(in_micros(element, is_int96)),
        DataType::Map(entries, sorted) => DataType::Map(in_micros(entries, is_int96), *sorted),
        _ if is_int96.next() == Some(true) => DataType::Timestamp(TimeUnit::Microsecond, None),
        other => other.clone(),
    };
    field.as_ref().clone().with_data_type(kind).into()
}

/// A file whose pages are read one by one, and fetched many at a time.
#[derive(Clone)]
struct Pages {
    file: OpenFile,
    /// The stretches of it that will be read, in order.
    chunks: Arc<[Range<u64>]>,
    ahead: u64,
    /// Each with its offset, the latest last.
    fetched: Arc<Mutex<Vec<(u64, Bytes)>>>,
}

impl Pages {
    fn expect(&mut self, file: &ArrowReaderMetadata, mask: &ProjectionMask) {
        let is_wanted = |(leaf, _): &(usize, _)| mask.leaf_included(*leaf);
        let groups = file.metadata().row_groups().iter();
        let wanted = groups.flat_map(|group| group.columns().iter().enumerate().filter(is_wanted));
        let mut ranges = Vec::from_iter(wanted.filter_map(|(_, chunk)| {
            let start =
                u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
            Some(start..start.saturating_add(chunk.compressed_size().try_into().ok()?))
        }));
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| (next.start == last.end).then(|| last.end = next.end).is_some());
        let leaves =
            (0..file.parquet_schema().num_columns()).filter(|leaf| mask.leaf_included(*leaf)).count();
        self.ahead = AHEAD_BYTES.min(ALL_AHEAD_BYTES / leaves.max(1) as u64);
        self.chunks = ranges.into();
    }

    /// At least `length` bytes from `start` on.
    fn fetch(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let end = start.saturating_add(length);
        let mut fetched = self.fetched.lock();
        if let Some((at, bytes)) =
            fetched.iter().rfind(|(at, bytes)| *at <= start && end <= at + bytes.len() as u64)
        {
            return Ok(bytes.slice((start - at) as usize..));
        }
        let chunk = self.chunks.get(self.chunks.partition_point(|chunk| chunk.end <= start));
        let ahead = chunk.filter(|chunk| chunk.start <= start && self.file.entry.is_object());
        let far = ahead.map_or(end, |chunk| chunk.end.min(start + self.ahead).min(self.file.entry.size));
        let bytes = Bytes::from(self.file.read(start..end.max(far))?);
        if ahead.is_some() {
            fetched.push((start, bytes.clone()));
            while fetched.len() > 1
                && fetched.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>() > 2 * ALL_AHEAD_BYTES
            {
                fetched.remove(0);
            }
        }
        Ok(bytes)
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.file.entry.size
    }
}

impl ChunkReader for Pages {
    type T = io::BufReader<Box<dyn Read + Send>>;

    /// It is used for a page's header, which is short.
    fn get_read(&self, start: u64) -> std::result::Result<Self::T, ParquetError> {
        let first =
            if self.file.entry.is_object() && self.ahead > 0 { self.fetch(start, 1)? } else { Bytes::new() };
        let rest = self.file.stream(start + first.len() as u64);
        Ok(io::BufReader::new(Box::new(io::Cursor::new(first).chain(rest))))
    }

    fn get_bytes(&self, start: u64, length: usize) -> std::result::Result<Bytes, ParquetError> {
        Ok(self.fetch(start, length as u64)?.slice(..length))
    }
}
