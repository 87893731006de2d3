//! Manifests, which list a table's files, and the list of a snapshot's manifests. Both are Avro, with an id on each field.

mod schemas;

use apache_avro::types::Value as Datum;
use apache_avro::{Reader, Schema};
use arrow::datatypes::DataType;
use isobar_dataflow::{Error, Result};
use isobar_types::{Value, decimal};
use serde_json::{Value as Json, json};

use super::data_file::{ColumnMetrics, DataFile};
use super::metadata::{Metadata, Snapshot};
use super::partition::{PartitionField, Spec, to_bytes};
use crate::format::avro::container::write_whole;

/// What an entry says of its file in the snapshot that wrote the manifest.
const EXISTING: i32 = 0;
const ADDED: i32 = 1;
/// What a manifest, or a file, holds.
const DATA: i32 = 0;
const DELETES: i32 = 1;
const EQUALITY_DELETES: i32 = 2;

/// The files of one manifest have one spec, and are all of rows or all of deletions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    pub spec_id: i32,
    pub has_deletes: bool,
}

/// An Avro record, whose fields are found by name.
#[derive(Clone)]
pub struct Record(Vec<(String, Datum)>);

impl Record {
    fn new<const N: usize>(fields: [(&str, Datum); N]) -> Self {
        Self(fields.map(|(name, datum)| (name.to_owned(), datum)).into())
    }

    fn get(&self, name: &str) -> &Datum {
        self.0.iter().find(|(own, _)| own == name).map_or(&Datum::Null, |(_, datum)| plain(datum))
    }

    /// `None` for NULL.
    pub fn number(&self, name: &str) -> Option<i64> {
        to_value(self.get(name)).integer()
    }

    fn set(&mut self, name: &str, datum: impl Into<Datum>) {
        self.0.retain(|(own, _)| own != name);
        self.0.push((name.to_owned(), datum.into()));
    }

    fn part(&self, name: &str) -> Self {
        Self(if let Datum::Record(fields) = self.get(name) { fields.clone() } else { Vec::new() })
    }

    /// That of the manifest which a list's record is about.
    pub fn location(&self) -> &str {
        if let Datum::String(location) = self.get("manifest_path") { location } else { "" }
    }

    /// Likewise.
    pub fn group(&self) -> Group {
        Group {
            spec_id: self.number("partition_spec_id").unwrap_or(0) as i32,
            has_deletes: self.number("content") == Some(DELETES.into()),
        }
    }
}

fn plain(datum: &Datum) -> &Datum {
    if let Datum::Union(_, inner) = datum { inner } else { datum }
}

/// The records of a manifest or of a list, whoever wrote it.
pub fn read(bytes: &[u8], location: &str) -> Result<Vec<Record>> {
    let record = |datum| {
        let Datum::Record(fields) = datum? else { return Ok(Record(Vec::new())) };
        // Older writers say `added_data_files_count`.
        Ok(Record(
            fields.into_iter().map(|(name, datum)| (name.replace("_data_files", "_files"), datum)).collect(),
        ))
    };
    let records: apache_avro::AvroResult<_> =
        Reader::new(bytes).and_then(|reader| reader.map(record).collect());
    records.map_err(|error| Error::Final(format!("{location} cannot be read: {error}")))
}

fn write(schema: &Json, header: &[(&str, String)], records: Vec<Record>) -> Result<Vec<u8>> {
    let failed = |error| Error::Final(format!("a manifest cannot be written: {error}"));
    let parsed = Schema::parse(schema.clone()).map_err(failed)?;
    let records = records.into_iter().map(|Record(fields)| Datum::Record(fields).resolve(&parsed));
    write_whole(
        &schema.to_string(),
        &parsed,
        header,
        &records.collect::<std::result::Result<Vec<_>, _>>().map_err(failed)?,
    )
}

/// The entry of a new file. It takes its snapshot and its sequence number from the list that has its manifest.
pub fn added(file: &DataFile, spec: &Spec) -> Record {
    let pairs = |value_of: &dyn Fn(&ColumnMetrics) -> Option<Datum>| {
        let pair = |column: &ColumnMetrics| {
            Some(Datum::Record(Record::new([("key", column.id.into()), ("value", value_of(column)?)]).0))
        };
        Datum::Array(file.columns.iter().filter_map(pair).collect())
    };
    let bound = |at: usize| pairs(&|column| Some(Datum::Bytes(column.bounds.as_ref()?[at].clone())));
    let is_deletes = !file.equality_ids.is_empty();
    let equality_ids = Datum::Array(file.equality_ids.iter().copied().map(Datum::Int).collect());
    let data_file = Record::new([
        ("content", if is_deletes { EQUALITY_DELETES } else { DATA }.into()),
        ("file_path", file.location.as_str().into()),
        ("file_format", "PARQUET".into()),
        (
            "partition",
            Datum::Record(
                spec.fields.iter().map(avro_name).zip(file.partition.iter().map(to_datum)).collect(),
            ),
        ),
        ("record_count", file.rows.into()),
        ("file_size_in_bytes", file.bytes.into()),
        ("value_counts", pairs(&|_| Some(file.rows.into()))),
        ("null_value_counts", pairs(&|column| Some(column.nulls.into()))),
        ("lower_bounds", bound(0)),
        ("upper_bounds", bound(1)),
        ("equality_ids", if is_deletes { equality_ids } else { Datum::Null }),
    ]);
    Record::new([("status", ADDED.into()), ("data_file", Datum::Record(data_file.0))])
}

/// An entry of the manifest that is `listed`, for another manifest. `None` if its file has been deleted.
pub fn carried_over(mut entry: Record, listed: &Record) -> Option<Record> {
    entry.number("status").filter(|status| *status <= ADDED.into())?;
    entry.set("status", EXISTING);
    for (own, inherited) in [
        ("snapshot_id", "added_snapshot_id"),
        ("sequence_number", "sequence_number"),
        ("file_sequence_number", "sequence_number"),
    ] {
        entry.set(own, entry.number(own).or(listed.number(inherited))?);
    }
    Some(entry)
}

/// Gives a manifest's bytes, and the record for the snapshot's list.
pub fn write_manifest(
    metadata: &Metadata,
    snapshot: &Snapshot,
    group: Group,
    location: &str,
    mut entries: Vec<Record>,
) -> Result<(Vec<u8>, Record)> {
    let spec = metadata
        .spec(group.spec_id)
        .ok_or_else(|| Error::Final(format!("the partition spec {} has been removed", group.spec_id)))?;
    let held =
        |field: &PartitionField| field.bind(metadata.schema()).map(|(_, held)| held).map_err(Error::Final);
    let held = spec.fields.iter().map(held).collect::<Result<Vec<_>>>()?;
    let files = Vec::from_iter(
        entries.iter().map(|entry| (entry.number("status") == Some(ADDED.into()), entry.part("data_file"))),
    );
    let rows_of = |is_added| {
        Vec::from_iter(
            files
                .iter()
                .filter(|file| file.0 == is_added)
                .filter_map(|(_, file)| file.number("record_count")),
        )
    };
    let [added, existing] = [true, false].map(rows_of);
    let partitions = Vec::from_iter(files.iter().map(|(_, file)| file.part("partition")));
    let summary = |(field, held)| {
        summary(partitions.iter().map(|partition| to_value(partition.get(&avro_name(field)))), held)
    };
    let sequence_numbers = entries.iter().filter_map(|entry| entry.number("sequence_number"));
    let mut listed = Record::new([
        ("manifest_path", location.into()),
        ("partition_spec_id", group.spec_id.into()),
        ("content", if group.has_deletes { DELETES } else { DATA }.into()),
        ("sequence_number", snapshot.sequence_number.into()),
        ("min_sequence_number", sequence_numbers.fold(snapshot.sequence_number, i64::min).into()),
        ("added_snapshot_id", snapshot.snapshot_id.into()),
        ("added_files_count", (added.len() as i32).into()),
        ("existing_files_count", (existing.len() as i32).into()),
        ("deleted_files_count", 0.into()),
        ("added_rows_count", added.iter().sum::<i64>().into()),
        ("existing_rows_count", existing.iter().sum::<i64>().into()),
        ("deleted_rows_count", 0_i64.into()),
        ("partitions", Datum::Array(spec.fields.iter().zip(&held).map(summary).collect())),
    ]);
    for entry in &mut entries {
        entry.set("snapshot_id", entry.number("snapshot_id").unwrap_or(snapshot.snapshot_id));
    }
    let header = [
        ("schema", json!(metadata.schema()).to_string()),
        ("schema-id", metadata.current_schema_id.to_string()),
        ("partition-spec", json!(spec.fields).to_string()),
        ("partition-spec-id", group.spec_id.to_string()),
        ("format-version", "2".into()),
        ("content", if group.has_deletes { "deletes" } else { "data" }.into()),
    ];
    let bytes = write(&schemas::entry(spec, &held), &header, entries)?;
    listed.set("manifest_length", bytes.len() as i64);
    Ok((bytes, listed))
}

pub fn write_list(snapshot: &Snapshot, manifests: Vec<Record>) -> Result<Vec<u8>> {
    let header = [
        ("snapshot-id", snapshot.snapshot_id.to_string()),
        ("parent-snapshot-id", json!(snapshot.parent_snapshot_id).to_string()),
        ("sequence-number", snapshot.sequence_number.to_string()),
        ("format-version", "2".into()),
    ];
    write(&schemas::list(), &header, manifests)
}

/// The range of one partition field in a manifest, by which a reader skips that.
fn summary(values: impl Iterator<Item = Value<'static>>, held: &DataType) -> Datum {
    let is_nan = |value: &Value| value.float().is_some_and(f64::is_nan);
    let (bounded, others): (Vec<_>, Vec<_>) = values.partition(|value| !value.is_null() && !is_nan(value));
    let bound =
        |value: Option<&Value>| value.map_or(Datum::Null, |value| Datum::Bytes(to_bytes(value, held)));
    let summary = Record::new([
        ("contains_null", others.iter().any(Value::is_null).into()),
        ("contains_nan", others.iter().any(is_nan).into()),
        ("lower_bound", bound(bounded.iter().min())),
        ("upper_bound", bound(bounded.iter().max())),
    ]);
    Datum::Record(summary.0)
}

/// Readers go by the id, so a name that Avro would refuse can be any other.
pub fn avro_name(field: &PartitionField) -> String {
    let is_plain = field.name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_plain && field.name.starts_with(|first: char| !first.is_ascii_digit()) {
        field.name.clone()
    } else {
        format!("_{}", field.field_id)
    }
}

/// The schema then gives it its exact type.
fn to_datum(value: &Value) -> Datum {
    match value {
        Value::Boolean(value) => (*value).into(),
        Value::Integer(number) => i32::try_from(*number).map_or(Datum::Long(*number), Datum::Int),
        Value::Float(number) => (*number).into(),
        Value::Decimal(digits) => decimal::to_bytes(*digits).into(),
        Value::Text(text) => text.to_string().into(),
        Value::Bytes(bytes) => bytes.to_vec().into(),
        Value::Null | Value::List(_) => Datum::Null,
    }
}

fn to_value(datum: &Datum) -> Value<'static> {
    match datum {
        Datum::Boolean(value) => (*value).into(),
        Datum::Int(number) | Datum::Date(number) => i64::from(*number).into(),
        Datum::Long(number) | Datum::TimeMicros(number) | Datum::TimestampMicros(number) => (*number).into(),
        Datum::Float(number) => f64::from(*number).into(),
        Datum::Double(number) => (*number).into(),
        Datum::Decimal(digits) => {
            Vec::try_from(digits).ok().and_then(|bytes| decimal::from_bytes(&bytes)).into()
        }
        Datum::String(text) => text.clone().into(),
        Datum::Bytes(bytes) => Value::Bytes(bytes.clone().into()),
        _ => Value::Null,
    }
}
