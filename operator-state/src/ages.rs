//! When each entry of a table was last updated. A table without a time-to-live spends no memory on it.

use std::sync::Arc;

use crate::slot::PAGE_SLOTS;

/// The time of an update, in milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Age(pub u64);

impl Age {
    /// Of an entry that was written without a time-to-live.
    pub const UNKNOWN: Self = Self(0);
}

/// Those of one page. A snapshot shares them until they change.
#[derive(Clone, Default)]
pub(crate) struct PageAges(Option<Arc<[Age; PAGE_SLOTS]>>);

impl PageAges {
    pub fn get(&self, offset: usize) -> Age {
        self.0.as_ref().map_or(Age::UNKNOWN, |ages| ages[offset])
    }

    #[inline]
    pub fn set(&mut self, offset: usize, age: Age) {
        if self.get(offset) != age {
            let ages = self.0.get_or_insert_with(|| Arc::new([Age::UNKNOWN; PAGE_SLOTS]));
            Arc::make_mut(ages)[offset] = age;
        }
    }
}
