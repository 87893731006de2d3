//! One key's state and timer, as a bolt sees them and as the runtime stores them.

use std::ops::{Deref, DerefMut};

use isobar_dataflow::{Watermark, decode_key};
use isobar_operator_state::Stored;
use isobar_types::Value;

use super::{Output, Row, State, Time};

/// State is measured again after one change for this many of its bytes, so that measuring costs little.
const BYTES_PER_CHANGE: u32 = 64;

/// What the runtime stores for one key of a bolt.
#[derive(Clone, Default)]
pub struct Entry<S> {
    pub state: Option<S>,
    /// When its timer is due, in microseconds since 1970.
    pub timer: Option<i64>,
    /// Its serialised size, which stands for the memory that it holds.
    pub(crate) bytes: u32,
    /// How often it has changed since `bytes` was measured.
    pub(crate) changes: u32,
}

impl<S: State> Entry<S> {
    pub fn note_change(&mut self) {
        self.changes += 1;
        if std::mem::needs_drop::<S>() && self.changes > self.bytes / BYTES_PER_CHANGE {
            let size = postcard::experimental::serialized_size(&self.state).unwrap_or(0);
            self.bytes = size.try_into().unwrap_or(u32::MAX);
            self.changes = 0;
        }
    }
}

impl<S: State> Stored for Entry<S> {
    fn is_vacant(&self) -> bool {
        self.state.is_none() && self.timer.is_none()
    }

    fn heap_bytes(&self) -> usize {
        self.bytes as usize
    }

    fn timer(&self) -> Option<i64> {
        self.timer
    }
}

/// The current key with its state and timer. It is also the bolt's [`Output`].
pub struct Context<'a, S> {
    pub(crate) key: &'a [u8],
    pub(crate) entry: &'a mut Entry<S>,
    pub(crate) out: &'a mut Output,
    pub(crate) input_watermark: Watermark,
    pub(crate) late_rows: &'a mut u64,
}

impl<'a, S: State> Context<'a, S> {
    /// The values of the fields that the input is grouped by. A row with no key has none.
    pub fn key(&self) -> Vec<Value<'a>> {
        let kinds = if self.key.is_empty() { &[] } else { &self.out.wiring.key[..] };
        decode_key(kinds, self.key).collect()
    }

    /// The key's state, which starts as the default and stays until it is taken.
    pub fn state(&mut self) -> &mut S {
        self.entry.state.get_or_insert_default()
    }

    /// Removes the key's state.
    pub fn take_state(&mut self) -> S {
        self.entry.state.take().unwrap_or_default()
    }

    /// Has [`Bolt::on_timer`](super::Bolt::on_timer) called for this key at `time`, in place of any earlier
    /// timer. When the input ends each timer fires, and one that is set after that is dropped.
    pub fn set_timer(&mut self, time: Time) {
        self.entry.timer = Some(time.0);
    }

    /// The key's timer will not fire.
    pub fn cancel_timer(&mut self) {
        self.entry.timer = None;
    }

    /// Whether the watermark had reached `time` before this row came.
    pub fn is_late(&self, row: Row, time: Time) -> bool {
        time.0 <= row.watermark().max(self.input_watermark).0
    }

    /// What is emitted next is as late as this row.
    pub(crate) fn inherit_watermark(&mut self, row: Row) {
        self.out.watermark = row.watermark();
    }
}

impl<S> Deref for Context<'_, S> {
    type Target = Output;

    fn deref(&self) -> &Output {
        self.out
    }
}

impl<S> DerefMut for Context<'_, S> {
    fn deref_mut(&mut self) -> &mut Output {
        self.out
    }
}
