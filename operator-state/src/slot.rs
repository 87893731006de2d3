//! The number by which a table's index, timers and checkpoints all refer to an entry.

/// A page has a slot for each bit of a word, so that any set of its slots is one `u64`.
pub(crate) const PAGE_SLOTS: usize = u64::BITS as usize;

pub(crate) type Slot = u32;

/// The slot's page, and its offset there.
#[inline]
pub(crate) fn locate(slot: Slot) -> (usize, usize) {
    (slot as usize / PAGE_SLOTS, slot as usize % PAGE_SLOTS)
}
