//! Some neighbouring records of a list, end to end in one buffer.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Stored;

/// An insertion moves up to this many bytes.
const MAX_BYTES: usize = 4 << 10;
/// A tree has a copy of each run's first record, so a run of large ones still takes this many.
const MIN_RECORDS: usize = 16;
/// The buffer grows by one part in this many. Doubling would leave a quarter of all state unused.
const GROWTH_PART: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub(crate) struct Run {
    /// What comes before the first record has been removed.
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    starts: SmallVec<[u32; 4]>,
}

/// The fields of a [`Run`], as they were read.
#[derive(Deserialize)]
struct Unchecked(#[serde(with = "serde_bytes")] Vec<u8>, SmallVec<[u32; 4]>);

impl TryFrom<Unchecked> for Run {
    type Error = &'static str;

    fn try_from(Unchecked(bytes, starts): Unchecked) -> Result<Self, Self::Error> {
        let fits = starts.is_sorted() && starts.last().is_none_or(|last| *last as usize <= bytes.len());
        fits.then_some(Self { bytes, starts }).ok_or("a list's records are out of place")
    }
}

impl Run {
    #[inline]
    pub fn len(&self) -> usize {
        self.starts.len()
    }

    /// The memory that its records take.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes.len() - self.start(0) + size_of_val(&*self.starts)
    }

    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.len() > MIN_RECORDS && self.bytes() > MAX_BYTES
    }

    #[inline]
    pub fn get(&self, at: usize) -> &[u8] {
        &self.bytes[self.starts[at] as usize..self.start(at + 1)]
    }

    #[inline]
    pub fn get_mut(&mut self, at: usize) -> &mut [u8] {
        let end = self.start(at + 1);
        &mut self.bytes[self.starts[at] as usize..end]
    }

    #[inline]
    pub fn partition_point(&self, precedes: impl Fn(&[u8]) -> bool) -> usize {
        let mut unknown = 0..self.len();
        while !unknown.is_empty() {
            let middle = unknown.start.midpoint(unknown.end);
            if precedes(self.get(middle)) {
                unknown.start = middle + 1;
            } else {
                unknown.end = middle;
            }
        }
        unknown.start
    }

    #[inline]
    pub fn insert(&mut self, at: usize, pieces: &[&[u8]]) {
        let length: usize = pieces.iter().map(|piece| piece.len()).sum();
        if self.bytes.capacity() - self.bytes.len() < length {
            self.compact();
            self.bytes.reserve_exact(length + self.bytes.len() / GROWTH_PART);
        }
        let start = self.start(at);
        let old_end = self.bytes.len();
        assert!(old_end + length <= u32::MAX as usize, "invariant: a run fits in 4 GiB");
        for piece in pieces {
            self.bytes.extend_from_slice(piece);
        }
        if at == self.len() {
            return self.starts.push(start as u32);
        }
        self.bytes.copy_within(start..old_end, start + length);
        let mut place = start;
        for piece in pieces {
            self.bytes[place..place + piece.len()].copy_from_slice(piece);
            place += piece.len();
        }
        self.starts.insert(at, start as u32);
        for later in &mut self.starts[at + 1..] {
            *later += length as u32;
        }
    }

    /// The bytes of the first records stay until room is needed, since most lists are queues.
    #[inline]
    pub fn remove(&mut self, records: Range<usize>) {
        if records.len() == self.len() {
            self.bytes.clear();
        } else if records.start > 0 {
            let removed = self.start(records.start)..self.start(records.end);
            for later in &mut self.starts[records.end..] {
                *later -= removed.len() as u32;
            }
            self.bytes.drain(removed);
        }
        let kept = self.len() - records.len();
        self.starts.copy_within(records.end.., records.start);
        self.starts.truncate(kept);
    }

    /// Takes out the records from this one on.
    pub fn split_off(&mut self, at: usize) -> Self {
        let start = self.starts[at];
        let starts = self.starts.drain(at..).map(|later| later - start).collect();
        let later = Self { bytes: self.bytes.split_off(start as usize), starts };
        self.compact();
        self.bytes.shrink_to_fit();
        self.starts.shrink_to_fit();
        later
    }

    /// Takes out all its records, as runs of about the largest size. It keeps room for as many again.
    pub fn take_runs(&mut self) -> Vec<Self> {
        let count = (self.bytes() / MAX_BYTES).min(self.len() / MIN_RECORDS).max(1);
        let each = self.len().div_ceil(count);
        let copy = |first: usize| {
            let end = self.len().min(first + each);
            let start = self.starts[first];
            let starts = self.starts[first..end].iter().map(|later| later - start).collect();
            Self { bytes: self.bytes[start as usize..self.start(end)].to_vec(), starts }
        };
        let runs = (0..self.len()).step_by(each).map(copy).collect();
        self.remove(0..self.len());
        if count > 1 {
            *self = Self::default();
        }
        runs
    }

    /// Where a record starts, or where the next one would.
    #[inline]
    fn start(&self, at: usize) -> usize {
        self.starts.get(at).map_or(self.bytes.len(), |start| *start as usize)
    }

    fn compact(&mut self) {
        let removed = self.start(0);
        if removed > 0 {
            self.bytes.drain(..removed);
            for start in &mut self.starts {
                *start -= removed as u32;
            }
        }
    }
}

impl Stored for Run {
    fn is_vacant(&self) -> bool {
        self.starts.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.bytes()
    }
}
