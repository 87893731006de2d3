//! Messages that have been copied out of the client, to be decoded on any thread.

use std::sync::Arc;

use rdkafka::Timestamp;

use crate::format::Payloads;

/// One message's headers, each with its name.
pub type HeaderList = Vec<(String, Option<Vec<u8>>)>;

/// Some messages of one partition, with only the parts that the table reads.
#[derive(Default)]
pub struct Messages {
    pub topic: Arc<str>,
    pub partition: i32,
    pub offsets: Vec<i64>,
    pub times: Vec<Timestamp>,
    pub headers: Vec<HeaderList>,
    pub keys: Payloads,
    pub values: Payloads,
}

impl Messages {
    /// None yet.
    pub fn of(topic: Arc<str>, partition: i32) -> Self {
        Self { topic, partition, ..Self::default() }
    }
}
