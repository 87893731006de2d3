//! The size of keyed state, as reports and the optimizer see it.

use std::iter::Sum;
use std::ops::Add;

use serde::{Deserialize, Serialize};

/// How much state there is, whether in memory or spilled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateSize {
    /// How many keys have an entry.
    pub keys: u64,
    /// What the entries take when they are in memory, without their index.
    pub bytes: u64,
}

impl Add for StateSize {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { keys: self.keys + other.keys, bytes: self.bytes + other.bytes }
    }
}

impl Sum for StateSize {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}
