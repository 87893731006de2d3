//! Which of a table's columns are in a message's key, which in its value, and which in its metadata.

use arrow::array::UInt32Array;
use arrow::compute::take;
use isobar_dataflow::{Batch, Chunk, Result, RowKind, ServiceStatus, TableSpec, Trace};
use isobar_types::Type;
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use serde::{Deserialize, Serialize};

use super::messages::Messages;
use super::metadata::{self, Metadata};
use super::options;
use crate::connector::CONNECTOR;
use crate::format::{MessageFormat, Records};
use crate::{Options, Planned, format, table_error};

/// How a table's rows and a topic's messages stand for each other.
#[derive(Serialize, Deserialize)]
pub struct MessageLayout {
    /// A source has none unless it wants a column from the key.
    pub key: Option<MessageFormat>,
    pub value: MessageFormat,
    /// The positions in the table of the columns that each holds.
    pub key_columns: Vec<usize>,
    pub value_columns: Vec<usize>,
    /// Where each wanted column is.
    origins: Vec<(Origin, Type)>,
    /// Whether a message replaces its key's row, and deletes it if it has no value.
    pub upserts: bool,
}

/// Where a wanted column is: among those decoded from the key or the value, or beside them.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Origin {
    Key(usize),
    Value(usize),
    Metadata(Metadata),
}

/// Where each wanted column is, and so which of the key's and the value's own columns are wanted.
#[derive(Default)]
struct Selection {
    origins: Vec<(Origin, Type)>,
    from_key: Vec<usize>,
    from_value: Vec<usize>,
}

impl Selection {
    /// `wanted` is `None` for a sink, which has all the columns of both.
    fn new(
        table: &TableSpec,
        wanted: Option<&[usize]>,
        key_columns: &[usize],
        value_columns: &[usize],
        upserts: bool,
    ) -> Planned<Self> {
        let all = Vec::from_iter(0..table.columns.len());
        let is_sink = wanted.is_none();
        let mut selection = Self::default();
        for at in wanted.unwrap_or(&all) {
            let field = &table.columns[*at];
            let in_key = key_columns.iter().position(|column| column == at);
            let in_value = value_columns.iter().position(|column| column == at);
            let origin = match (in_key, in_value) {
                (Some(place), _) if upserts || in_value.is_none() => {
                    selection.from_key.push(place);
                    Origin::Key(selection.from_key.len() - 1)
                }
                (_, Some(place)) => {
                    selection.from_value.push(place);
                    Origin::Value(selection.from_value.len() - 1)
                }
                _ => Origin::Metadata(Metadata::plan(&table.metadata[at].key, field, is_sink)?),
            };
            selection.origins.push((origin, field.kind.clone()));
        }
        if is_sink {
            selection.from_key = (0..key_columns.len()).collect();
            selection.from_value = (0..value_columns.len()).collect();
        }
        Ok(selection)
    }
}

/// The rows that some messages come to.
struct Paired {
    /// Without their columns yet.
    records: Records,
    /// For each, its row among the keys and among the values. Both are empty if no key is read.
    key_rows: UInt32Array,
    value_rows: UInt32Array,
}

impl MessageLayout {
    /// `wanted` is `None` for a sink.
    pub fn plan(
        table: &TableSpec,
        wanted: Option<&[usize]>,
        upserts: bool,
        topic: &str,
        options: &mut Options,
    ) -> Planned<Self> {
        options.claim_metadata();
        let all = Vec::from_iter(0..table.columns.len());
        let is_sink = wanted.is_none();
        let key_columns = key_columns(table, upserts, options)?;
        let value_scope =
            if upserts || options.given(&options::VALUE_FORMAT).is_some() { "value." } else { "" };
        let without_key = options.value(&options::WITHOUT_KEY)?;
        let of_format =
            |at: &usize| table.metadata.get(at).and_then(|metadata| metadata.key.strip_prefix("value."));
        let in_value = |at: &&usize| match table.metadata.contains_key(at) {
            true => of_format(at).is_some(),
            false => !(without_key && key_columns.contains(at)),
        };
        let value_columns = Vec::from_iter(all.iter().filter(in_value).copied());

        let Selection { origins, from_key, from_value } =
            Selection::new(table, wanted, &key_columns, &value_columns, upserts)?;

        let mut of_key = table.select(&key_columns);
        let mut of_value = table.select(&value_columns);
        let prefix = options.given(&options::KEY_PREFIX).unwrap_or_default();
        for column in &mut of_key.columns {
            column.name = column.name.strip_prefix(prefix).unwrap_or(&column.name).to_owned();
        }
        for metadata in of_value.metadata.values_mut() {
            metadata.key = metadata.key["value.".len()..].to_owned();
        }
        let value = options.prefixed(value_scope, |options| {
            format::plan_messages(&of_value, &from_value, format!("{topic}-value"), options)
        })?;
        let plan_key = |options: &mut Options| {
            format::plan_messages(&of_key, &from_key, format!("{topic}-key"), options)
        };
        let key = (!key_columns.is_empty()).then(|| options.prefixed("key.", plan_key)).transpose()?;
        if let Some(at) = all.iter().find(|at| of_format(at).is_some() && (is_sink || !value.takes_changes()))
        {
            let name = &table.columns[*at].name;
            return Err(table_error(format!(
                "`{name}` is METADATA of the value, which only Debezium's formats have, and only to read"
            )));
        }
        if key.as_ref().is_some_and(MessageFormat::takes_changes) || upserts && value.takes_changes() {
            return Err(options.error(
                &options::VALUE_FORMAT,
                "Debezium's formats are only for the value of a 'kafka' table",
            ));
        }
        let key = key.filter(|_| upserts || !from_key.is_empty());
        Ok(Self { key, value, key_columns, value_columns, origins, upserts })
    }

    /// Its position among the wanted columns.
    pub fn find(&self, metadata: Metadata) -> Option<usize> {
        self.origins.iter().position(|(origin, _)| *origin == Origin::Metadata(metadata))
    }

    /// What copies the parts that the table reads out of a message.
    pub fn gatherer(&self) -> impl Fn(&BorrowedMessage, &mut Messages) + use<> {
        let keys = self.key.is_some();
        let headers = self.find(Metadata::Headers).is_some();
        let times = self.find(Metadata::Timestamp).or(self.find(Metadata::TimestampType)).is_some();
        move |message, messages| {
            messages.offsets.push(message.offset());
            messages.values.push(message.payload());
            messages.times.extend(times.then(|| message.timestamp()));
            messages.headers.extend(headers.then(|| metadata::read_headers(message.headers())));
            if keys {
                messages.keys.push(message.key());
            }
        }
    }

    /// The wanted columns of the messages. It may wait for a schema registry.
    pub fn decode(&self, messages: Messages, service_status: &ServiceStatus) -> Result<Chunk> {
        let values = self.value.decode(&messages.values, service_status)?;
        let keys =
            self.key.as_ref().map(|format| format.decode(&messages.keys, service_status)).transpose()?;
        let Paired { records, key_rows, value_rows } = self.pair(keys.as_ref(), &values, &messages);
        let Records { batch, numbers, problems, notes } = records;
        let column = |(origin, kind): &(Origin, Type)| match (*origin, &keys) {
            (Origin::Value(at), None) => Ok(values.batch.columns[at].clone()),
            (Origin::Value(at), _) => take(&values.batch.columns[at], &value_rows, None),
            (Origin::Key(at), Some(keys)) => take(&keys.batch.columns[at], &key_rows, None),
            (Origin::Key(_), None) => unreachable!("invariant: a key that is wanted has a format"),
            (Origin::Metadata(metadata), _) => Ok(metadata.column(kind, &messages, &numbers)),
        };
        let columns = self.origins.iter().map(column).collect::<std::result::Result<_, _>>()?;
        let records = Records { batch: Batch { columns, ..batch }, numbers, problems, notes };
        let chunk = records.into_chunk(messages.offsets.len(), move |at| {
            let Messages { topic, partition, offsets, keys, values, .. } = &messages;
            let payload = values.get(at).or_else(|| keys.iter().nth(at)?).unwrap_or_default().to_vec();
            Trace { position: format!("{topic}, partition {partition}, offset {}", offsets[at]), payload }
        });
        Ok(Chunk { bad_row_policy: self.value.bad_row_policy().clone(), ..chunk })
    }

    /// Puts each message's key with the rows of its value.
    fn pair(&self, keys: Option<&Records>, values: &Records, messages: &Messages) -> Paired {
        let mut problems = values.problems.clone();
        let mut notes = values.notes.clone();
        let Some(keys) = keys else {
            let none = UInt32Array::new_null(0);
            let records =
                Records { batch: values.batch.clone(), numbers: values.numbers.clone(), problems, notes };
            return Paired { records, key_rows: none.clone(), value_rows: none };
        };
        problems.extend(keys.problems.iter().map(|(at, problem)| (*at, format!(", in the key{problem}"))));
        // A key that is partly NULL would stand for another row.
        let bad_keys =
            keys.notes.iter().map(|(at, (kind, problem))| (*at, (*kind, format!(", in the key{problem}"))));
        if self.upserts {
            problems.extend(bad_keys.map(|(at, (_, problem))| (at, problem)));
        } else {
            notes.extend(bad_keys);
        }
        let rows_of = |records: &Records, message: u32| {
            records.numbers.partition_point(|number| *number < message)
                ..records.numbers.partition_point(|number| *number <= message)
        };
        let mut numbers = Vec::new();
        let mut kinds = Vec::new();
        let mut key_rows = Vec::new();
        let mut value_rows = Vec::new();
        let has_bad_key = |message: &u32| {
            keys.problems.contains_key(message) || self.upserts && keys.notes.contains_key(message)
        };
        for message in (0..messages.offsets.len() as u32).filter(|message| !has_bad_key(message)) {
            let key = rows_of(keys, message).next();
            let is_deletion = self.upserts && messages.values.get(message as usize).is_none();
            if self.upserts && messages.keys.get(message as usize).is_none_or(|_| key.is_none()) {
                problems
                    .insert(message, ": the message has no key, and an upsert-kafka table needs one".into());
                continue;
            }
            let own = rows_of(values, message)
                .filter(|_| !is_deletion)
                .map(Some)
                .chain(is_deletion.then_some(None));
            for value in own {
                numbers.push(message);
                kinds.push(value.map_or(RowKind::Delete, |row| values.batch.kind(row)));
                key_rows.push(key.map(|row| row as u32));
                value_rows.push(value.map(|row| row as u32));
            }
        }
        let kinds = kinds.iter().any(|kind| *kind != RowKind::Insert).then_some(kinds);
        let batch = Batch { kinds, ..Batch::new(Vec::new(), numbers.len()) };
        Paired {
            records: Records { batch, numbers, problems, notes },
            key_rows: key_rows.into(),
            value_rows: value_rows.into(),
        }
    }
}

/// The positions of the columns that a message's key holds.
fn key_columns(table: &TableSpec, upserts: bool, options: &mut Options) -> Planned<Vec<usize>> {
    if upserts {
        let advice = "an upsert-kafka table needs a PRIMARY KEY (…) NOT ENFORCED, which is its messages' \
                      key";
        return if table.key.is_empty() {
            Err(options.error(&CONNECTOR, advice))
        } else {
            Ok(table.key.clone())
        };
    }
    let find = |name: &str| {
        let at = table.columns.iter().position(|column| column.name == name.trim());
        at.filter(|at| !table.metadata.contains_key(at))
    };
    let named = options.get_as(
        &options::KEY_FIELDS,
        "names of the table's columns, with ';' between them",
        |list| list.split(';').map(find).collect::<Option<Vec<_>>>(),
    )?;
    match (named, options.given(&options::KEY_FORMAT)) {
        (None, Some(_)) => {
            Err(options
                .error(&options::KEY_FORMAT, "with 'key.format', list the key's columns in 'key.fields'"))
        }
        (named, _) => Ok(named.unwrap_or_default()),
    }
}
