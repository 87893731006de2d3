//! Keys, and the groups that they fall into.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// A key's group is in the bits of its hash from this one up. That is part of the snapshot format.
const GROUP_SHIFT: u32 = 40;
/// Those bits of the empty key's hash. They are taken out, so that key is in the first group however many there are.
const EMPTY_KEY_BITS: u32 = 0x2d_0680;

/// An encoded key with its hash, which is computed once and then travels with the row.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Key<'a> {
    /// The key's values, end to end.
    pub bytes: &'a [u8],
    /// The xxh3 of those bytes.
    pub hash: u64,
}

impl<'a> Key<'a> {
    /// The hash decides which group stored state belongs to, so it is part of the snapshot format.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, hash: xxh3_64(bytes) }
    }
}

impl PartialEq for Key<'_> {
    /// A call to `memcmp` costs more than a short key's comparison, and far more with an empty key's dangling pointer.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let ours = self.bytes;
        let theirs = other.bytes;
        self.hash == other.hash
            && ours.len() == theirs.len()
            && match ours.len() {
                0 => true,
                4..8 => have_same_ends::<4>(ours, theirs),
                8..16 => have_same_ends::<8>(ours, theirs),
                16..=32 => have_same_ends::<16>(ours, theirs),
                _ => ours == theirs,
            }
    }
}

/// Compares the first `N` bytes and the last, which may overlap.
#[inline]
fn have_same_ends<const N: usize>(ours: &[u8], theirs: &[u8]) -> bool {
    ours.first_chunk::<N>() == theirs.first_chunk() && ours.last_chunk::<N>() == theirs.last_chunk()
}

/// The unit of ownership: all keys of one group live on one task and move together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyGroup(u16);

impl KeyGroup {
    /// The group of rows that have no key.
    pub const FIRST: Self = Self(0);

    /// Its number among its job's groups.
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

/// Some key groups.
pub type GroupSet = BTreeSet<KeyGroup>;

/// How many key groups a job has, and so the most tasks that one of its components can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyGroups(u16);

impl Default for KeyGroups {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl KeyGroups {
    /// Those of a job that does not say.
    pub const DEFAULT: Self = Self(128);
    /// As in Flink.
    pub const MAX: Self = Self(1 << 15);

    /// `None` unless the count is from 1 to that of [`KeyGroups::MAX`].
    pub fn new(count: usize) -> Option<Self> {
        (1..=Self::MAX.count()).contains(&count).then_some(Self(count as u16))
    }

    /// Their number.
    pub const fn count(self) -> usize {
        self.0 as usize
    }

    /// Every group, in order.
    pub fn all(self) -> impl DoubleEndedIterator<Item = KeyGroup> {
        (0..self.0).map(KeyGroup)
    }

    /// The group at this place, if the groups are counted round and round.
    pub fn at(self, place: u64) -> KeyGroup {
        KeyGroup((place % u64::from(self.0)) as u16)
    }

    /// The group of the key with this hash. It takes bits that the hash tables below a group do not use.
    #[inline]
    pub fn of_hash(self, hash: u64) -> KeyGroup {
        let bits = (hash >> GROUP_SHIFT) as u32 ^ EMPTY_KEY_BITS;
        let count = u32::from(self.0);
        // This runs for every row, and a division takes many times as long as a mask.
        let index = if count & (count - 1) == 0 { bits & (count - 1) } else { bits % count };
        KeyGroup(index as u16)
    }

    /// The group that holds this key's state.
    #[inline]
    pub fn of(self, key: Key) -> KeyGroup {
        self.of_hash(key.hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_the_published_xxh3() {
        let key = Key::new(b"");
        assert_eq!(key.hash, 0x2d06_8005_38d3_94c2);
    }

    #[test]
    fn the_empty_key_is_in_the_first_group_of_any_job() {
        for count in [1, 7, 128, 720, 1024, 32768] {
            assert_eq!(KeyGroups::new(count).unwrap().of(Key::new(b"")), KeyGroup::FIRST);
        }
    }

    #[test]
    fn the_default_groups_are_those_of_the_first_format() {
        for number in 0..1000_u64 {
            let hash = Key::new(&number.to_le_bytes()).hash;
            assert_eq!(KeyGroups::DEFAULT.of_hash(hash).index() as u64, (hash >> 40) % 128);
        }
    }

    #[test]
    fn keys_whose_hashes_collide_are_told_apart_by_every_byte() {
        let key = |bytes| Key { bytes, hash: 7 };
        let zeros = [0; 21];
        let mut one = [0; 41];
        one[20] = 1;
        for length in 0..20 {
            assert_eq!(key(&zeros[..length]), key(&one[..length]));
            assert_ne!(key(&zeros[..length]), key(&zeros[..=length]));
            for at in 0..length {
                assert_ne!(key(&zeros[..length]), key(&one[20 - at..][..length]));
            }
        }
    }

    #[test]
    fn consecutive_keys_spread_evenly() {
        for count in [128, 200] {
            let groups = KeyGroups::new(count).unwrap();
            let mut counts = vec![0; count];
            for number in 0..1000 * count as u64 {
                counts[groups.of(Key::new(&number.to_le_bytes())).index()] += 1;
            }
            assert!(counts.iter().all(|count| (850..1150).contains(count)), "{counts:?}");
        }
    }
}
