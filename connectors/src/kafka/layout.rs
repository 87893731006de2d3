//! Which of a table's columns are in a message's key, which in its value, and which in its metadata.

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::compute::take;
use isobar_dataflow::{Batch, Chunk, Result, RowKind, ServiceStatus, TableSpec, Trace};
use isobar_types::Type;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Timestamp};
use serde::{Deserialize, Serialize};

use super::metadata::{self, HeaderList, Metadata};
use super::options;
use crate::connector::CONNECTOR;
use crate::format::{MessageFormat, Payloads, Records};
use crate::{Options, Planned, format, table_error};

#[derive(Serialize, Deserialize)]
pub struct Layout {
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

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Origin {
    Key(usize),
    Value(usize),
    Metadata(Metadata),
}

/// Some messages of one partition, with only the parts that the table reads.
#[derive(Default)]
pub struct Messages {
    pub topic: Arc<str>,
    pub partition: i32,
    pub offsets: Vec<i64>,
    pub times: Vec<Timestamp>,
    pub headers: Vec<HeaderList>,
    keys: Payloads,
    pub values: Payloads,
}

impl Messages {
    pub fn of(topic: Arc<str>, partition: i32) -> Self {
        Self { topic, partition, ..Self::default() }
    }
}

impl Layout {
    /// `wanted` is `None` for a sink.
    pub fn plan(
        table: &TableSpec,
        wanted: Option<&[usize]>,
        upserts: bool,
        topic: &str,
        options: &mut Options,
    ) -> Planned<Self> {
        options.claim_metadata();
        let (all, is_sink) = (Vec::from_iter(0..table.columns.len()), wanted.is_none());
        let (wanted, key_columns) = (wanted.unwrap_or(&all), key_columns(table, upserts, options)?);
        let value_scope =
            if upserts || options.given(&options::VALUE_FORMAT).is_some() { "value." } else { "" };
        let without_key = options.value(&options::WITHOUT_KEY)?;
        let of_format = |at: &usize| table.metadata.get(at).and_then(|it| it.key.strip_prefix("value."));
        let in_value = |at: &&usize| match table.metadata.contains_key(at) {
            true => of_format(at).is_some(),
            false => !(without_key && key_columns.contains(at)),
        };
        let value_columns = Vec::from_iter(all.iter().filter(in_value).copied());

        let (mut from_key, mut from_value, mut origins) = (Vec::new(), Vec::new(), Vec::new());
        for (at, field) in wanted.iter().map(|at| (at, &table.columns[*at])) {
            let add = |list: &mut Vec<usize>, place| {
                list.push(place);
                list.len() - 1
            };
            let origin = match [&key_columns, &value_columns].map(|list| list.iter().position(|it| it == at))
            {
                [Some(place), in_value] if upserts || in_value.is_none() => {
                    Origin::Key(add(&mut from_key, place))
                }
                [_, Some(place)] => Origin::Value(add(&mut from_value, place)),
                _ => Origin::Metadata(Metadata::plan(&table.metadata[at].key, field, is_sink)?),
            };
            origins.push((origin, field.kind.clone()));
        }
        if is_sink {
            (from_key, from_value) = ((0..key_columns.len()).collect(), (0..value_columns.len()).collect());
        }

        let (mut of_key, mut of_value) = (table.select(&key_columns), table.select(&value_columns));
        let prefix = options.given(&options::KEY_PREFIX).unwrap_or_default();
        of_key
            .columns
            .iter_mut()
            .for_each(|it| it.name = it.name.strip_prefix(prefix).unwrap_or(&it.name).to_owned());
        of_value.metadata.values_mut().for_each(|it| it.key = it.key["value.".len()..].to_owned());
        let value = options.prefixed(value_scope, |it| {
            format::plan_messages(&of_value, &from_value, format!("{topic}-value"), it)
        })?;
        let plan_key =
            |it: &mut Options| format::plan_messages(&of_key, &from_key, format!("{topic}-key"), it);
        let key = (!key_columns.is_empty()).then(|| options.prefixed("key.", plan_key)).transpose()?;
        if let Some(at) = all.iter().find(|at| of_format(at).is_some() && (is_sink || !value.takes_changes()))
        {
            let name = &table.columns[*at].name;
            return Err(table_error(format!(
                "`{name}` is METADATA of the value, which only debezium-json has, and only to read"
            )));
        }
        if key.as_ref().is_some_and(MessageFormat::takes_changes) || upserts && value.takes_changes() {
            return Err(options
                .error(&options::VALUE_FORMAT, "debezium-json is only for the value of a 'kafka' table"));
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
        let (keys, headers) = (self.key.is_some(), self.find(Metadata::Headers).is_some());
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

    pub fn decode(&self, messages: Messages, service_status: &ServiceStatus) -> Result<Chunk> {
        let values = self.value.decode(&messages.values, service_status)?;
        let keys =
            self.key.as_ref().map(|format| format.decode(&messages.keys, service_status)).transpose()?;
        let (Records { batch, numbers, problems, notes }, [key_rows, value_rows]) =
            self.pair(keys.as_ref(), &values, &messages);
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
        Ok(Chunk { leniency: self.value.leniency().clone(), ..chunk })
    }

    /// The rows that the messages come to, still without columns, and the row of the keys and of the values for each.
    fn pair(
        &self,
        keys: Option<&Records>,
        values: &Records,
        messages: &Messages,
    ) -> (Records, [UInt32Array; 2]) {
        let mut problems = values.problems.clone();
        let mut notes = values.notes.clone();
        let Some(keys) = keys else {
            let none = UInt32Array::new_null(0);
            return (
                Records { batch: values.batch.clone(), numbers: values.numbers.clone(), problems, notes },
                [none.clone(), none],
            );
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
            records.numbers.partition_point(|it| *it < message)
                ..records.numbers.partition_point(|it| *it <= message)
        };
        let (mut numbers, mut kinds, mut rows) = (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
        for message in (0..messages.offsets.len() as u32)
            .filter(|it| !(keys.problems.contains_key(it) || self.upserts && keys.notes.contains_key(it)))
        {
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
                rows.iter_mut()
                    .zip([key, value])
                    .for_each(|(rows, row)| rows.push(row.map(|row| row as u32)));
            }
        }
        let kinds = kinds.iter().any(|kind| *kind != RowKind::Insert).then_some(kinds);
        let batch = Batch { kinds, ..Batch::new(Vec::new(), numbers.len()) };
        (Records { batch, numbers, problems, notes }, rows.map(UInt32Array::from))
    }
}

fn key_columns(table: &TableSpec, upserts: bool, options: &mut Options) -> Planned<Vec<usize>> {
    if upserts {
        let advice = "an upsert-kafka table needs a PRIMARY KEY (…) NOT ENFORCED, which is its messages' key";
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
