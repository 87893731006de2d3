//! The store for state in transit, which also checks that no key is ever used twice.

use std::collections::BTreeSet;

use isobar_operator_state::{InProcess, StateError, Transit};
use parking_lot::Mutex;

#[derive(Default)]
pub struct Store {
    pub chunks: InProcess,
    used: Mutex<BTreeSet<String>>,
}

impl Transit for Store {
    /// A worker of an aborted attempt can wake at any time, and must not meet its successor's keys.
    fn put(&self, key: &str, chunk: Vec<u8>) -> Result<(), StateError> {
        assert!(self.used.lock().insert(key.to_owned()), "the key {key} was used before");
        self.chunks.put(key, chunk)
    }

    fn take(&self, key: &str) -> Result<Vec<u8>, StateError> {
        self.chunks.take(key)
    }

    fn sweep(&self, prefix: &str) -> Result<(), StateError> {
        self.chunks.sweep(prefix)
    }
}
