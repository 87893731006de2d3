//! When the entries of one table are due, in order of time and then of slot.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::slot::Slot;

/// The keys of a window are all due at once, so neighbours share a node, with a bit each.
#[derive(Default)]
pub(crate) struct Timers(BTreeMap<(i64, Slot), u64>);

impl Timers {
    pub fn first(&self) -> Option<(i64, Slot)> {
        let (&(time, run), slots) = self.0.first_key_value()?;
        Some((time, run * u64::BITS + slots.trailing_zeros()))
    }

    pub fn set(&mut self, time: i64, slot: Slot) {
        *self.0.entry((time, slot / u64::BITS)).or_default() |= 1 << (slot % u64::BITS);
    }

    pub fn clear(&mut self, time: i64, slot: Slot) {
        if let Entry::Occupied(mut slots) = self.0.entry((time, slot / u64::BITS)) {
            *slots.get_mut() &= !(1 << (slot % u64::BITS));
            if *slots.get() == 0 {
                slots.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_first_is_that_of_a_sorted_set() {
        let mut random = StdRng::seed_from_u64(1);
        let mut timers = Timers::default();
        let mut sorted = BTreeSet::new();
        for _ in 0..20_000 {
            let any_time = random.random_range(-2..2);
            let any_slot = random.random_range(0..200);
            let any = (any_time, any_slot);
            if random.random_bool(0.45) {
                timers.set(any_time, any_slot);
                sorted.insert(any);
            } else {
                let (time, slot) = timers.first().filter(|_| random.random_bool(0.7)).unwrap_or(any);
                timers.clear(time, slot);
                sorted.remove(&(time, slot));
            }
            assert_eq!(timers.first(), sorted.first().copied());
        }
    }
}
