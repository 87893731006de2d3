//! The bolt that writes a table's files, and emits a row for each. It leaves nothing for a checkpoint to keep.
//!
//! A deletion applies only to the rows of earlier commits. So upserts wait for the barrier, where each key's last change is
//! written once: as a deleted key and, unless it is a deletion, as a row.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{Schema, SchemaRef};
use isobar_dataflow::{
    Batch, Bolt, Commit, Context, Divert, Effects, Emit, Error, Event, Gauge, Result, ServiceStatus,
    TaskInfo, Wait, encode_key,
};
use isobar_operator_state::spill;
use isobar_security::Sandbox;
use isobar_types::column::ColumnReader;
use isobar_types::option_type::SIZE;
use isobar_types::{Field, Type, Value};
use parquet::basic::Compression;

use super::catalog::{Catalog, Table};
use super::data_file::{DataFile, Encoded, OpenFile};
use super::partition::Transform;
use super::{Parameters, options, schema};
use crate::buffered_sink::outbox::Waiting;
use crate::buffered_sink::{MAX_DEFERRED_BYTES, Outbox};
use crate::format::parquet::export_as;

/// A task's open files are finished once they hold this much, or a sixteenth of it if memory is short.
const MAX_OPEN_BYTES: usize = 128 << 20;

pub struct Writer {
    catalog: Catalog,
    task_info: TaskInfo,
    /// From the first row after a barrier until the next barrier.
    round: Option<Round>,
    waiting: Waiting,
    has_asked_for_checkpoint: bool,
}

/// The table as it was loaded for one checkpoint's rows, and their files.
struct Round {
    table: Table,
    columns: Vec<Field>,
    schema: SchemaRef,
    /// For each field of the spec, its transform, and the position of its column if the job has that.
    partitioning: Vec<(Transform, Option<usize>)>,
    codec: Compression,
    file_bytes: usize,
    /// By their partitions, in the encoding of keys.
    open: HashMap<Vec<u8>, (Vec<Value<'static>>, OpenFile)>,
    /// What they hold, as the process was last told.
    counted_bytes: usize,
    status: Arc<ServiceStatus>,
}

impl Writer {
    pub fn new(parameters: Parameters, sandbox: Option<Sandbox>) -> Self {
        Self {
            catalog: Catalog::new(parameters, sandbox),
            task_info: TaskInfo::default(),
            round: None,
            waiting: Waiting::default(),
            has_asked_for_checkpoint: false,
        }
    }

    fn round(&mut self) -> Result<&mut Round> {
        let status = &self.task_info.service_status;
        let open = || {
            let table = status.retry_while_unavailable(|| self.catalog.load_when_set_up())?;
            let parameters = &self.catalog.parameters;
            Round::new(table, parameters, status.clone()).map_err(|why| {
                Error::Final(format!(
                    "cannot write {}: {why}; make the declaration and the table agree",
                    parameters.name()
                ))
            })
        };
        let round = self.round.take().map_or_else(open, Ok)?;
        Ok(self.round.insert(round))
    }

    /// Writes the waiting upserts. A key keeps its earlier row if the new one is bad.
    fn write_upserts(&mut self, context: &mut Context<Outbox>) -> Result<()> {
        self.waiting.unpark(context.state);
        let key = self.catalog.parameters.key.clone();
        let changes = self.waiting.take(Some(&key))?;
        if changes.rows == 0 {
            return Ok(());
        }
        let round = self.round()?;
        let is_added = |rows: &Batch| {
            BooleanArray::from_iter((0..rows.rows).map(|row| Some(rows.kind(row).weight() > 0)))
        };
        let converted = context.effects.isolate_bad_rows(&changes, &round.columns, &mut |rows| {
            let added = rows.clone().filter(&is_added(rows))?;
            Ok((round.convert(rows, &key)?, round.convert(&added, &round.all_columns())?, added))
        })?;
        let mut deleted = OpenFile::new(round.schema.project(&key)?.into(), round.codec);
        let has_changes = !converted.is_empty();
        for (keys, records, added) in converted {
            deleted.add(keys)?;
            round.add(&added, records, context.effects)?;
        }
        if has_changes { round.store(deleted, None, &key, context.effects) } else { Ok(()) }
    }

    fn finish_round(&mut self, effects: &mut Effects) -> Result<()> {
        self.has_asked_for_checkpoint = false;
        self.round.take().map_or(Ok(()), |mut round| round.finish_all(effects))
    }
}

impl Round {
    fn new(
        table: Table,
        parameters: &Parameters,
        status: Arc<ServiceStatus>,
    ) -> std::result::Result<Self, String> {
        let metadata = &table.metadata;
        let fields = schema::written(&metadata.schema().fields, &parameters.columns)?;
        let mut partitioning = Vec::new();
        for field in metadata.spec(metadata.default_spec_id).iter().flat_map(|spec| &spec.fields) {
            let (transform, _) = field.bind(metadata.schema())?;
            partitioning.push((
                transform,
                fields.iter().position(|written| schema::id_of(written) == field.source_id),
            ));
        }
        let property = |key: &str| metadata.properties.get(key).map(|value| value.to_lowercase());
        let of_table = property(options::CODEC.key).and_then(|name| options::CODECS.parse(&name));
        let codec = parameters.codec.as_deref().or(of_table).and_then(|name| name.parse().ok());
        let file_bytes = parameters.file_bytes.or_else(|| SIZE.parse(&property(options::FILE_BYTES.key)?));
        Ok(Self {
            columns: parameters.columns.clone(),
            schema: Arc::new(Schema::new(fields)),
            partitioning,
            codec: codec.unwrap_or(Compression::ZSTD(Default::default())),
            file_bytes: file_bytes.map_or(usize::MAX, |bytes| bytes as usize),
            open: HashMap::new(),
            counted_bytes: 0,
            status,
            table,
        })
    }

    fn all_columns(&self) -> Vec<usize> {
        (0..self.columns.len()).collect()
    }

    /// These columns of the rows, in the table's types. It fails for NULL where the table requires a value.
    fn convert(&self, rows: &Batch, columns: &[usize]) -> Result<RecordBatch> {
        let column = |at: &usize| {
            let (Field { name, kind }, field) = (&self.columns[*at], self.schema.field(*at));
            if !field.is_nullable() && rows.columns[*at].null_count() > 0 {
                return Err(format!("`{name}` is required in the Iceberg table, and is NULL").into());
            }
            export_as(kind, &rows.columns[*at], field.data_type())
                .map_err(|why| format!("`{name}` does not fit the Iceberg table: {why}").into())
        };
        Ok(RecordBatch::try_new(
            self.schema.project(columns)?.into(),
            columns.iter().map(column).collect::<Result<_>>()?,
        )?)
    }

    /// `records` are the same `rows`, converted.
    fn add(&mut self, rows: &Batch, records: RecordBatch, effects: &mut Effects) -> Result<()> {
        for (key, (partition, chosen)) in self.split(rows) {
            let is_whole = self.partitioning.is_empty() || chosen.len() == rows.rows;
            let records = if is_whole {
                records.clone()
            } else {
                take_record_batch(&records, &UInt32Array::from(chosen))?
            };
            let new = || (partition, OpenFile::new(self.schema.clone(), self.codec));
            let (_, file) = self.open.entry(key.clone()).or_insert_with(new);
            file.add(records)?;
            if file.size() >= self.file_bytes
                && let Some((partition, file)) = self.open.remove(&key)
            {
                self.store(file, Some(partition), &[], effects)?;
            }
        }
        let memory = self.open.values().map(|(_, file)| file.memory()).sum();
        let is_short = spill::recount(std::mem::replace(&mut self.counted_bytes, memory), memory) > 0;
        if memory > MAX_OPEN_BYTES / if is_short { 16 } else { 1 } {
            self.finish_all(effects)
        } else {
            Ok(())
        }
    }

    /// The partitions that the rows fall in, each with its values and, if there is a spec, its rows.
    fn split(&self, rows: &Batch) -> HashMap<Vec<u8>, (Vec<Value<'static>>, Vec<u32>)> {
        if self.partitioning.is_empty() {
            return HashMap::from_iter((rows.rows > 0).then(Default::default));
        }
        let reader = |at: usize| (ColumnReader::new(&rows.columns[at]), self.columns[at].kind == Type::Date);
        let sources =
            Vec::from_iter(self.partitioning.iter().map(|(transform, at)| (*transform, at.map(reader))));
        let values = |row| {
            sources.iter().map(move |(transform, source)| {
                source
                    .as_ref()
                    .map_or(Value::Null, |(column, is_date)| transform.apply(column.get(row), *is_date))
            })
        };
        let mut partitions = hashbrown::HashMap::<Vec<u8>, (_, Vec<u32>)>::new();
        let mut key = Vec::new();
        for row in 0..rows.rows {
            key.clear();
            values(row).for_each(|value| encode_key(&value, &mut key));
            let new = || (values(row).map(Value::into_owned).collect(), Vec::new());
            partitions.entry_ref(&key[..]).or_insert_with(new).1.push(row as u32);
        }
        partitions.into_iter().collect()
    }

    fn finish_all(&mut self, effects: &mut Effects) -> Result<()> {
        let files = std::mem::take(&mut self.open).into_values();
        files.into_iter().try_for_each(|(partition, file)| self.store(file, Some(partition), &[], effects))
    }

    /// Stores a file and tells the committer. One with no `partition` has the deleted values of the columns of `key`.
    fn store(
        &mut self,
        file: OpenFile,
        partition: Option<Vec<Value<'static>>>,
        key: &[usize],
        effects: &mut Effects,
    ) -> Result<()> {
        let Table { metadata, files } = &mut self.table;
        let Encoded { bytes, rows, columns } = file.finish()?;
        let folder = metadata
            .properties
            .get("write.data.path")
            .cloned()
            .unwrap_or_else(|| format!("{}/data", metadata.location.trim_end_matches('/')));
        let location = format!("{}/{}.parquet", folder.trim_end_matches('/'), uuid::Uuid::new_v4());
        self.status.retry_while_unavailable(|| files.put(&location, bytes.clone()))?;
        let spec_id = match (&partition, metadata.unpartitioned_spec()) {
            (None, Some(spec)) => spec.spec_id,
            _ => metadata.default_spec_id,
        };
        let file = DataFile {
            table_uuid: metadata.table_uuid.clone(),
            location,
            spec_id,
            partition: partition.unwrap_or_default(),
            equality_ids: key.iter().map(|at| schema::id_of(self.schema.field(*at))).collect(),
            rows,
            bytes: bytes.len() as i64,
            columns,
        };
        let record = postcard::to_stdvec(&file).expect("invariant: a file's description is plain data");
        effects.emit(Batch::new(vec![Arc::new(BinaryArray::from_vec(vec![&record])) as ArrayRef], 1));
        Ok(())
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        spill::recount(self.counted_bytes, 0);
    }
}

impl Bolt for Writer {
    type Entry = Outbox;

    fn open(&mut self, task_info: TaskInfo) -> Result<Option<Gauge>> {
        self.task_info = task_info;
        Ok(None)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<Outbox>) -> Result<()> {
        let effects = &mut *context.effects;
        if self.catalog.parameters.key.is_empty() {
            let round = self.round()?;
            let all = round.all_columns();
            for (rows, records) in effects.isolate_bad_rows(&batch, &round.columns, &mut |rows| {
                Ok((rows.clone(), round.convert(rows, &all)?))
            })? {
                round.add(&rows, records, effects)?;
                effects.count_written(rows.rows as u64);
            }
        } else {
            effects.count_written(batch.rows as u64);
            self.waiting.hold(batch);
            let is_full = self.waiting.bytes > MAX_DEFERRED_BYTES;
            effects.set_wants_checkpoint(
                is_full && !std::mem::replace(&mut self.has_asked_for_checkpoint, true),
            );
        }
        effects.add_idle(self.task_info.service_status.take_outage());
        Ok(())
    }

    fn on_event(&mut self, event: Event, context: &mut Context<Outbox>) -> Result<()> {
        match event {
            Event::HandOver => self.waiting.park(context.state, &self.task_info.lineage)?,
            Event::Prepare { .. } | Event::Close => self.write_upserts(context)?,
            _ => return Ok(()),
        }
        self.finish_round(context.effects)
    }
}
