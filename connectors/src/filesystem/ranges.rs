//! Cuts a large file into ranges, which different tasks can read.
//!
//! A range of text has the records that end in it. Its reader passes over the records before it without decoding them,
//! so quotes, line numbers and every kind of framing are as for one reader. A range of Parquet has whole row groups.

use serde::{Deserialize, Serialize};

/// Large enough to pay for opening the file again, and small enough to deal evenly.
pub const RANGE_BYTES: u64 = 16 << 20;

/// A part of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByteRange {
    pub from: u64,
    /// [`u64::MAX`] if it goes on to the file's end.
    pub until: u64,
}

impl ByteRange {
    pub const WHOLE: Self = Self { from: 0, until: u64::MAX };

    /// Its place among the file's ranges.
    pub fn number(self) -> u64 {
        self.from / RANGE_BYTES
    }

    /// The same, but only up to the first cut that is past `offset`.
    pub fn cut_after(self, offset: u64, file_size: u64) -> Self {
        let cut = (offset / RANGE_BYTES + 1) * RANGE_BYTES;
        if cut < file_size { Self { until: self.until.min(cut), ..self } } else { self }
    }

    /// The ranges of the usual size that it consists of.
    pub fn pieces(self, file_size: u64) -> impl Iterator<Item = Self> {
        let first = self.cut_after(self.from, file_size);
        std::iter::successors(Some(first), move |last| {
            (last.until < self.until)
                .then(|| Self { from: last.until, ..self }.cut_after(last.until, file_size))
        })
    }

    /// The parts of a file that none of these ranges covers.
    pub fn gaps(mut covered: Vec<Self>) -> Vec<Self> {
        covered.sort_by_key(|range| range.from);
        let mut gaps = Vec::new();
        let mut from = 0;
        for range in covered.into_iter().chain([Self { from: u64::MAX, until: u64::MAX }]) {
            if from < range.from {
                gaps.push(Self { from, until: range.from });
            }
            from = from.max(range.until);
        }
        gaps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_of_a_file_is_cut_so_that_the_last_range_takes_its_end() {
        let range = |from, until: u64| ByteRange {
            from: from * RANGE_BYTES,
            until: until.saturating_mul(RANGE_BYTES),
        };
        let gaps = ByteRange::gaps(vec![range(3, 4), range(0, 1)]);
        let left = Vec::from_iter(gaps.into_iter().flat_map(|gap| gap.pieces(6 * RANGE_BYTES)));
        assert_eq!(left, [range(1, 2), range(2, 3), range(4, 5), range(5, u64::MAX)]);
        assert_eq!(ByteRange::gaps(vec![ByteRange::WHOLE]), []);
    }
}
