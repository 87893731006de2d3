//! Reads the wanted columns of one Parquet file, from any row on. Its bytes come through `pages`, and
//! its `statistics` tell which row groups to skip.

mod pages;
mod statistics;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use isobar_dataflow::{Batch, Chunk, Error, Result, Trace};
use isobar_types::{Field, Type, Value, column, dictionary};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;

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
    file: Opened,
    /// The row groups that have not been begun.
    unread: VecDeque<usize>,
    /// The rest of the one that has.
    batches: Option<ParquetRecordBatchReader>,
    /// The same rows with each INT96 in nanoseconds, if the table wants that many digits.
    fine_batches: Option<ParquetRecordBatchReader>,
    /// How many of the file's rows are behind it.
    passed: usize,
    /// The number of the first row of each row group, and the offset that the group counts as being at.
    row_groups: Vec<(usize, u64)>,
    /// Its rows and its bytes.
    fingerprint: (usize, u64),
}

/// What the readers of its row groups are built from.
struct Opened {
    pages: Pages,
    mask: ProjectionMask,
    /// With the layouts that the file has by itself.
    metadata: ArrowReaderMetadata,
    /// The positions of the columns that may be read as dictionaries.
    texts: Vec<usize>,
    has_int96: bool,
}

impl Opened {
    /// The rows of these row groups, but for the first `skipped`.
    fn batches(
        &self,
        metadata: ArrowReaderMetadata,
        groups: &[usize],
        skipped: usize,
    ) -> parquet::errors::Result<ParquetRecordBatchReader> {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.pages.clone(), metadata);
        let builder = builder
            .with_projection(self.mask.clone())
            .with_batch_size(BATCH_ROWS)
            .with_row_groups(groups.into());
        if skipped == 0 { builder.build() } else { builder.with_offset(skipped).build() }
    }

    /// With the layouts that these row groups are to be read in.
    fn layouts(&self, groups: &[usize]) -> parquet::errors::Result<ArrowReaderMetadata> {
        let file = &self.metadata;
        let coded =
            Vec::from_iter(self.texts.iter().filter(|root| statistics::is_dictionary(file, **root, groups)));
        if coded.is_empty() && !self.has_int96 {
            return Ok(file.clone());
        }
        let mut is_int96 =
            file.parquet_schema().columns().iter().map(|leaf| leaf.physical_type() == Physical::INT96);
        let mut fields =
            Vec::from_iter(file.schema().fields().iter().map(|field| in_micros(field, &mut is_int96)));
        for root in coded {
            fields[*root] = fields[*root].as_ref().clone().with_data_type(dictionary::data_type()).into();
        }
        ArrowReaderMetadata::try_new(
            file.metadata().clone(),
            ArrowReaderOptions::new().with_schema(Schema::new(fields).into()),
        )
    }
}

/// The columns that a file has.
pub fn columns_of(file: &OpenFile) -> Result<Vec<Field>> {
    let found = metadata_of(&Pages::new(file.clone()), &file.entry.name())?;
    columns::fields_of(found.schema().fields()).map_err(|why| format!("{}: {why}", file.entry.name()).into())
}

fn metadata_of(pages: &Pages, name: &str) -> Result<ArrowReaderMetadata> {
    // What Arrow notes in a file would bring in more layouts of the same values.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    ArrowReaderMetadata::load(pages, options).map_err(|error| not_parquet(name, &error))
}

fn not_parquet(name: &str, error: &ParquetError) -> Error {
    format!("cannot read {name} as Parquet: {error}").into()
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
        let mut pages = Pages::new(file.clone());
        let found = metadata_of(&pages, &name)?;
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
        // A position counts on from its place, so no row after one is skipped.
        let may_pass = statistics::may_pass(&found, if place.is_some() { &[] } else { &format.filters });
        let unread =
            (first..row_groups.partition_point(|(_, at)| *at < range.until)).filter(|at| may_pass[*at]);
        let texts =
            format.wanted.iter().filter(|column| format.keeps_dictionaries && column.kind == Type::String);
        let file = Opened {
            texts: texts.filter_map(|column| columns::find(found.schema().fields(), &column.name)).collect(),
            has_int96: found
                .parquet_schema()
                .columns()
                .iter()
                .any(|leaf| leaf.physical_type() == Physical::INT96),
            pages,
            mask,
            metadata: found,
        };
        Ok(Self {
            name,
            format: format.clone().into(),
            split,
            file,
            unread: unread.collect(),
            batches: None,
            fine_batches: None,
            passed,
            row_groups,
            fingerprint,
        })
    }

    /// Begins the next row group. A batch of a large one keeps to its dictionaries, and small neighbours make one together.
    fn begin(&mut self, first: usize) -> parquet::errors::Result<()> {
        let first_row = self.row_groups[first].0;
        let mut groups = vec![first];
        while let Some(next) = self.unread.pop_front_if(|next| {
            *next == first + groups.len() && self.row_groups[*next].0 < first_row + BATCH_ROWS
        }) {
            groups.push(next);
        }
        self.passed = self.passed.max(first_row);
        let skipped = self.passed - first_row;
        let file = &self.file;
        self.batches = Some(file.batches(file.layouts(&groups)?, &groups, skipped)?);
        let wants_nanos =
            file.has_int96 && self.format.wanted.iter().any(|column| column.kind.contains(&Type::has_nanos));
        self.fine_batches =
            wants_nanos.then(|| file.batches(file.metadata.clone(), &groups, skipped)).transpose()?;
        Ok(())
    }

    /// The next rows, and the same with their last digits if that is needed.
    fn next_records(&mut self) -> parquet::errors::Result<Option<(RecordBatch, Option<RecordBatch>)>> {
        let next = |batches: &mut Option<ParquetRecordBatchReader>| {
            batches.as_mut().and_then(Iterator::next).transpose().map_err(ParquetError::from)
        };
        loop {
            if let Some(records) = next(&mut self.batches)? {
                return Ok(Some((records, next(&mut self.fine_batches)?)));
            }
            let Some(group) = self.unread.pop_front() else { return Ok(None) };
            self.begin(group)?;
        }
    }

    /// The offset of the row group that the last row so far is in.
    pub fn reached(&self) -> u64 {
        let begun = self.row_groups.partition_point(|(row, _)| *row < self.passed);
        begun.checked_sub(1).map_or(0, |last| self.row_groups[last].1)
    }

    /// `None` at the end.
    pub fn next(&mut self) -> Result<Option<Decode>> {
        let next = self.next_records();
        let unreadable =
            |error| Error::Final(format!("cannot read {} past its row {}: {error}", self.name, self.passed));
        let Some((records, fine)) = next.map_err(unreadable)? else {
            return Ok(None);
        };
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
