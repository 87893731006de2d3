//! Keys, and the fixed set of groups that they fall into.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// A key's group is in the bits of its hash from this one up. That is part of the snapshot format.
const GROUP_SHIFT: u32 = 40;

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

    /// The group that holds this key's state.
    pub fn group(self) -> KeyGroup {
        KeyGroup::of_hash(self.hash)
    }
}

impl PartialEq for Key<'_> {
    /// A short key is compared as two words, which may overlap, since a call to `memcmp` costs more.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let ours = self.bytes;
        let theirs = other.bytes;
        self.hash == other.hash
            && ours.len() == theirs.len()
            && match ours.len() {
                8..=16 => {
                    ours.first_chunk::<8>() == theirs.first_chunk()
                        && ours.last_chunk::<8>() == theirs.last_chunk()
                }
                _ => ours == theirs,
            }
    }
}

/// The unit of ownership: all keys of one group live on one task and move together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyGroup(u8);

impl KeyGroup {
    /// How many groups there are, and so the most tasks that one component can use.
    pub const COUNT: usize = 128;
    /// The group of rows that have no key.
    pub const FIRST: Self = Self(0);

    /// Takes bits that the hash tables below a group do not use.
    pub fn of_hash(hash: u64) -> Self {
        Self(((hash >> GROUP_SHIFT) as usize % Self::COUNT) as u8)
    }

    /// Every group, in order.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    /// Its number, below [`KeyGroup::COUNT`].
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

/// A set of key groups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupSet(u128);

impl GroupSet {
    /// Whether the group is in the set.
    pub fn contains(self, group: KeyGroup) -> bool {
        self.0 & (1 << group.0) != 0
    }

    /// Adds the group, unless it is there already.
    pub fn insert(&mut self, group: KeyGroup) {
        self.0 |= 1 << group.0;
    }

    /// How many groups it has.
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether it has no group.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Its groups, in order.
    pub fn iter(self) -> impl Iterator<Item = KeyGroup> {
        KeyGroup::all().filter(move |group| self.contains(*group))
    }
}

impl FromIterator<KeyGroup> for GroupSet {
    fn from_iter<I: IntoIterator<Item = KeyGroup>>(groups: I) -> Self {
        Self(groups.into_iter().fold(0, |bits, group| bits | 1 << group.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_the_published_xxh3() {
        let key = Key::new(b"");
        assert_eq!(key.hash, 0x2d06_8005_38d3_94c2);
        assert_eq!(key.group().index(), 0);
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
        let mut counts = [0; KeyGroup::COUNT];
        for number in 0..128_000_u64 {
            counts[Key::new(&number.to_le_bytes()).group().index()] += 1;
        }
        assert!(counts.iter().all(|count| (850..1150).contains(count)), "{counts:?}");
    }
}
