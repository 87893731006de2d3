//! The `METADATA` columns of a message.

use arrow::array::ArrayRef;
use isobar_types::{Field, Type, Value, column};
use rdkafka::Timestamp;
use rdkafka::message::{BorrowedHeaders, Header, Headers, OwnedHeaders};
use serde::{Deserialize, Serialize};

use super::messages::{HeaderList, Messages};
use crate::format::times::NANOS_PER_MILLI;
use crate::{Planned, table_error};

/// What a message has besides its key and its value.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Metadata {
    Topic,
    Partition,
    Offset,
    Timestamp,
    TimestampType,
    Headers,
    /// The client does not tell it, so it is always NULL.
    LeaderEpoch,
}

/// Each one's key in a script, and the type that is advised for it.
const KEYS: [(&str, Metadata, &str); 7] = [
    ("topic", Metadata::Topic, "STRING"),
    ("partition", Metadata::Partition, "INT"),
    ("offset", Metadata::Offset, "BIGINT"),
    ("timestamp", Metadata::Timestamp, "TIMESTAMP_LTZ(3)"),
    ("timestamp-type", Metadata::TimestampType, "STRING"),
    ("headers", Metadata::Headers, "MAP<STRING, BYTES>"),
    ("leader-epoch", Metadata::LeaderEpoch, "INT"),
];

impl Metadata {
    /// Refuses a column of a type that cannot hold it, and one that `is_written` and cannot be.
    pub fn plan(key: &str, Field { name, kind }: &Field, is_written: bool) -> Planned<Self> {
        let Some(&(_, metadata, usual)) = KEYS.iter().find(|(known, ..)| *known == key) else {
            let known = KEYS.map(|(known, ..)| known).join(", ");
            return Err(table_error(format!(
                "Kafka has no METADATA '{key}' for `{name}`; choose from {known}"
            )));
        };
        let fits = match (metadata, kind) {
            (Self::Topic | Self::TimestampType, Type::String) | (Self::Timestamp, Type::Timestamp(_)) => true,
            (Self::Partition | Self::LeaderEpoch, Type::Int | Type::BigInt)
            | (Self::Offset, Type::BigInt) => true,
            (Self::Headers, Type::Map(key, value)) => {
                **key == Type::String && matches!(**value, Type::Bytes | Type::String)
            }
            _ => false,
        };
        match (fits, is_written && !matches!(metadata, Self::Timestamp | Self::Headers)) {
            (false, _) => {
                Err(table_error(format!("the METADATA '{key}' is not {kind}; declare `{name}` {usual}")))
            }
            (_, true) => {
                Err(table_error(format!("the METADATA '{key}' cannot be written; declare `{name}` VIRTUAL")))
            }
            _ => Ok(metadata),
        }
    }

    /// For the messages with these numbers.
    pub fn column(self, kind: &Type, messages: &Messages, numbers: &[u32]) -> ArrayRef {
        let value = |at: usize| match (self, kind) {
            (Self::Topic, _) => (&*messages.topic).into(),
            (Self::Partition, _) => messages.partition.into(),
            (Self::Offset, _) => messages.offsets[at].into(),
            (Self::Timestamp, _) => messages.times[at]
                .to_millis()
                .and_then(|millis| kind.time_at(i128::from(millis) * NANOS_PER_MILLI))
                .into(),
            (Self::TimestampType, _) => match messages.times[at] {
                Timestamp::NotAvailable => "NoTimestampType".into(),
                Timestamp::CreateTime(_) => "CreateTime".into(),
                Timestamp::LogAppendTime(_) => "LogAppendTime".into(),
            },
            (Self::Headers, Type::Map(_, held)) => {
                let value = |bytes: &Vec<u8>| match **held {
                    Type::String => String::from_utf8_lossy(bytes).into_owned().into(),
                    _ => Value::Bytes(bytes.clone().into()),
                };
                let entry = |(name, bytes): &(String, Option<_>)| {
                    Value::List(vec![name.clone().into(), bytes.as_ref().map_or(Value::Null, value)])
                };
                Value::List(messages.headers[at].iter().map(entry).collect())
            }
            _ => Value::Null,
        };
        column::build(kind, numbers.iter().map(|at| value(*at as usize)))
    }
}

/// Of several with one name, the last counts.
pub fn read_headers(headers: Option<&BorrowedHeaders>) -> HeaderList {
    let mut list = HeaderList::new();
    for Header { key, value } in headers.into_iter().flat_map(Headers::iter) {
        list.retain(|(name, _)| name != key);
        list.push((key.to_owned(), value.map(<[u8]>::to_vec)));
    }
    list
}

/// From the value of a `MAP` column.
pub fn write_headers(map: &Value) -> OwnedHeaders {
    map.items().iter().map(Value::items).fold(OwnedHeaders::new(), |headers, entry| {
        headers.insert(Header { key: entry[0].text().unwrap_or_default(), value: entry[1].bytes() })
    })
}
