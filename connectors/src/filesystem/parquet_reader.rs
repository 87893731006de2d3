//! Reads the wanted columns of one Parquet file, from any row on. Its bytes come through `pages`.

mod pages;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use isobar_dataflow::{Batch, Chunk, Error, Result, Trace};
use isobar_types::{Type, Value, column};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as Physical;

use super::file::OpenFile;
use super::position::ChunkStart;
use super::ranges::{ByteRange, RANGE_BYTES};
use super::text_reader::{Decode, Locate};
use crate::format::parquet::{self as columns, ColumnError, Parquet};
use pages::Pages;

const BATCH_ROWS: usize = 8192;

/// One file, a batch of rows at a time.
pub struct ParquetReader {
    name: String,
    format: Arc<Parquet>,
    /// `None` for a preview, which warns of nothing.
    split: Option<usize>,
    batches: ParquetRecordBatchReader,
    /// The same rows with each INT96 in nanoseconds, if the table wants that many digits.
    fine_batches: Option<ParquetRecordBatchReader>,
    /// How many of the file's rows are behind it.
    passed: usize,
    /// The number of the first row of each row group, and the offset that the group counts as being at.
    row_groups: Vec<(usize, u64)>,
    /// Its rows and its bytes.
    fingerprint: (usize, u64),
}

impl ParquetReader {
    /// It starts at the `place`, or else at the first row of the range.
    pub fn open(
        file: &OpenFile,
        format: &Parquet,
        split: Option<usize>,
        range: ByteRange,
        place: Option<&ChunkStart>,
    ) -> Result<Self> {
        let name = file.entry.name();
        let unreadable = |error| Error::from(format!("cannot read {name} as Parquet: {error}"));
        // What Arrow notes in a file would bring in more layouts of the same values.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut pages = Pages::new(file.clone());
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
        pages.plan_fetches(&found, &mask);

        let row_groups = row_groups(&found, file.entry.size);
        let first_row_from =
            |offset| row_groups.iter().find(|(_, at)| *at >= offset).map_or(fingerprint.0, |(row, _)| *row);
        let passed = place.map_or(first_row_from(range.from), |place| place.offset as usize);
        let first = row_groups.partition_point(|(row, _)| *row <= passed).saturating_sub(1);
        let chosen = Vec::from_iter(first..row_groups.partition_point(|(_, at)| *at < range.until));
        let skipped = passed - row_groups.get(first).map_or(0, |(row, _)| *row);
        let batches = |metadata: ArrowReaderMetadata| {
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(pages.clone(), metadata);
            builder
                .with_projection(mask.clone())
                .with_batch_size(BATCH_ROWS)
                .with_row_groups(chosen.clone())
                .with_offset(skipped)
                .build()
        };
        let leaves = found.parquet_schema().columns().iter();
        let is_int96 = Vec::from_iter(leaves.map(|leaf| leaf.physical_type() == Physical::INT96));
        let (batches, fine_batches) = if is_int96.contains(&true) {
            let mut is_int96 = is_int96.into_iter();
            let fields = Fields::from_iter(
                found.schema().fields().iter().map(|field| in_micros(field, &mut is_int96)),
            );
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
            row_groups,
            fingerprint,
        })
    }

    /// The offset of the row group that the last row so far is in.
    pub fn reached(&self) -> u64 {
        self.row_groups.iter().rfind(|(row, _)| *row < self.passed).map_or(0, |(_, offset)| *offset)
    }

    /// `None` at the end.
    pub fn next(&mut self) -> Result<Option<Decode>> {
        let unreadable =
            |error| Error::Final(format!("cannot read {} past its row {}: {error}", self.name, self.passed));
        let Some(records) = self.batches.next().transpose().map_err(unreadable)? else { return Ok(None) };
        let fine = self.fine_batches.as_mut().and_then(Iterator::next).transpose().map_err(unreadable)?;
        let place = ChunkStart {
            has_header: None,
            file: self.name.clone(),
            offset: self.passed as u64,
            line: self.passed + 1,
            fingerprint: self.fingerprint,
        };
        self.passed += records.num_rows();
        let format = self.format.clone();
        let split = self.split.unwrap_or(0);
        Ok(Some(Box::new(move || {
            let name = place.file.clone();
            let first = place.line;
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

/// Each row group's first row, and an offset for it. Those are evenly spaced, and leave no range without a group.
fn row_groups(file: &ArrowReaderMetadata, size: u64) -> Vec<(usize, u64)> {
    let groups = file.metadata().row_groups();
    let spacing = (size / groups.len().max(1) as u64).min(RANGE_BYTES);
    let first_rows =
        groups.iter().scan(0, |rows, group| Some(std::mem::replace(rows, *rows + group.num_rows() as usize)));
    first_rows.zip((0..).map(|nth| nth * spacing)).collect()
}

/// The table's columns. `fine` gives the last digits of its times.
fn import(
    format: &Parquet,
    records: &RecordBatch,
    fine: Option<&RecordBatch>,
) -> std::result::Result<Batch, ColumnError> {
    let mut batch = format.read(records)?;
    let Some(fine) = fine.map(|records| format.read(records)).transpose()? else { return Ok(batch) };
    for (at, field) in
        format.wanted.iter().enumerate().filter(|(_, field)| field.kind.contains(&Type::has_nanos))
    {
        let exact = |row| {
            columns::add_last_digits(Value::at(&batch.columns[at], row), Value::at(&fine.columns[at], row))
        };
        let cut = |value: Value<'static>| {
            value
                .nanos()
                .filter(|_| field.kind.has_nanos())
                .map_or(Some(value), |nanos| field.kind.time_at(nanos))
        };
        batch.columns[at] =
            column::build(&field.kind, (0..batch.rows).map(|row| Value::from(cut(exact(row)))));
    }
    Ok(batch)
}

/// Nanoseconds in 64 bits reach only from 1678 to 2261, and an INT96 any year. `is_int96` tells of each leaf
/// in turn.
fn in_micros(field: &FieldRef, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| in_micros(field, is_int96)).collect())
        }
        DataType::List(element) => DataType::List(in_micros(element, is_int96)),
        DataType::Map(entries, sorted) => DataType::Map(in_micros(entries, is_int96), *sorted),
        _ if is_int96.next() == Some(true) => DataType::Timestamp(TimeUnit::Microsecond, None),
        other => other.clone(),
    };
    field.as_ref().clone().with_data_type(kind).into()
}
