//! Many messages' bytes in one buffer, so that none needs an allocation of its own.

use std::ops::Range;

/// The keys, or the values, of some messages. A message can have none.
#[derive(Default)]
pub struct Payloads {
    /// With a line end after each, so that two broken halves of a character cannot make a whole one.
    pub(super) bytes: Vec<u8>,
    pub(super) places: Vec<Option<Range<usize>>>,
}

impl Payloads {
    pub fn push(&mut self, payload: Option<&[u8]>) {
        let start = self.bytes.len();
        self.places.push(payload.map(|payload| start..start + payload.len()));
        self.bytes.extend_from_slice(payload.unwrap_or_default());
        self.bytes.push(b'\n');
    }

    pub fn get(&self, message: usize) -> Option<&[u8]> {
        Some(&self.bytes[self.places[message].clone()?])
    }

    pub fn iter(&self) -> impl Iterator<Item = Option<&[u8]>> {
        (0..self.places.len()).map(|message| self.get(message))
    }

    /// Those that are there, with their messages' numbers.
    pub fn numbered(&self) -> impl Iterator<Item = (u32, &[u8])> {
        (0..).zip(self.iter()).filter_map(|(at, payload)| Some((at, payload?)))
    }

    /// In bytes, of them all.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}
