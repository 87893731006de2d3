//! What a table needs to know of the values that it holds.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Runs;

/// What a bolt keeps for one key. A key that was never written holds the default value, which must be vacant.
pub trait Stored: Default + Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Whether there is nothing left to remember. The table then deletes the entry.
    fn is_vacant(&self) -> bool;

    /// The memory that the value holds besides its own size.
    fn heap_bytes(&self) -> usize;

    /// The watermark at which the bolt wants to see this key again.
    fn timer(&self) -> Option<i64> {
        None
    }

    /// Clears the value's lists, since it has outlived its time-to-live.
    fn release(&mut self, _runs: &mut Runs) {}

    /// Takes a value off the start of bytes that are in version 1 of the format.
    fn from_version_1(bytes: &[u8]) -> postcard::Result<(Self, &[u8])> {
        postcard::take_from_bytes(bytes)
    }
}

/// The value of a bolt that remembers nothing.
impl Stored for () {
    fn is_vacant(&self) -> bool {
        true
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}
