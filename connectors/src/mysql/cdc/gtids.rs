//! A set of transactions, by their global ids. It means the same on every server of a replicated group.

use std::collections::BTreeMap;
use std::ops::Range;

use mysql::binlog::events::GtidEvent;
use mysql_common::packets::{GnoInterval, Sid, Tag};
use serde::{Deserialize, Serialize};

/// The server that a transaction began on, and its tag, which most lack.
type Source = (u128, String);

#[derive(Clone, PartialEq)]
pub struct Gtid(Source, u64);

/// For each source, the numbers in order, with a gap between each two ranges. It is stored as MySQL spells it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Gtids(BTreeMap<Source, Vec<Range<u64>>>);

impl Gtid {
    pub fn of(event: &GtidEvent) -> Self {
        let tag = event.tag().map(|tag| tag.as_str().to_owned()).unwrap_or_default();
        Self((u128::from_be_bytes(event.sid()), tag), event.gno())
    }
}

impl Gtids {
    fn insert(&mut self, Gtid(source, number): Gtid) {
        let ranges = self.0.entry(source).or_default();
        let at = ranges.partition_point(|range| range.end < number);
        match ranges.get_mut(at).filter(|range| range.start <= number + 1) {
            Some(range) => *range = range.start.min(number)..range.end.max(number + 1),
            None => ranges.insert(at, number..number + 1),
        }
        if ranges.get(at + 1).is_some_and(|next| next.start == ranges[at].end) {
            ranges[at].end = ranges.remove(at + 1).end;
        }
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|(source, ranges)| {
            let own = self.0.get(source).map_or(&[][..], Vec::as_slice);
            ranges.iter().all(|range| own.iter().any(|own| own.start <= range.start && range.end <= own.end))
        })
    }

    pub fn count(&self) -> u64 {
        self.0.values().flatten().map(|range| range.end - range.start).sum()
    }

    /// As a request for the log has them.
    pub fn to_sids(&self) -> Vec<Sid<'static>> {
        let sid = |((server, tag), ranges): (&Source, &Vec<Range<u64>>)| {
            let intervals = ranges.iter().map(|range| GnoInterval::new(range.start, range.end)).collect();
            let sid = Sid::new(server.to_be_bytes()).with_intervals(intervals);
            Tag::new(tag.clone()).into_iter().filter(|_| !tag.is_empty()).fold(sid, Sid::with_tag)
        };
        self.0.iter().map(sid).collect()
    }
}

impl Extend<Gtid> for Gtids {
    fn extend<I: IntoIterator<Item = Gtid>>(&mut self, more: I) {
        more.into_iter().for_each(|gtid| self.insert(gtid));
    }
}

impl TryFrom<String> for Gtids {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut set = Self::default();
        for (server, parts) in text.split(',').filter_map(|one| one.trim().split_once(':')) {
            let mut source = (u128::from_str_radix(&server.replace('-', ""), 16)?, String::new());
            for part in parts.split(':') {
                if !part.starts_with(|first: char| first.is_ascii_digit()) {
                    source.1 = part.to_owned();
                    continue;
                }
                let (first, last) = part.split_once('-').unwrap_or((part, part));
                set.0.entry(source.clone()).or_default().push(first.parse()?..last.parse::<u64>()? + 1);
            }
        }
        Ok(set)
    }
}

impl From<Gtids> for String {
    fn from(set: Gtids) -> Self {
        let spell = |((server, tag), ranges): (Source, Vec<Range<u64>>)| {
            let mut text = format!("{server:032x}");
            for at in [20, 16, 12, 8] {
                text.insert(at, '-');
            }
            text.extend((!tag.is_empty()).then(|| format!(":{tag}")));
            text.extend(ranges.iter().map(|range| format!(":{}-{}", range.start, range.end - 1)));
            text
        };
        Vec::from_iter(set.0.into_iter().map(spell)).join(",")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVER: &str = "00000000-0000-0000-0000-000000000007";

    fn set(parts: &str) -> Gtids {
        format!("{SERVER}:{parts}").try_into().unwrap()
    }

    #[test]
    fn gaps_stay_until_they_are_filled() {
        let mut gtids = set("1-2:6:tag:4");
        for (number, expected) in
            [(9, "1-2:6:9"), (4, "1-2:4:6:9"), (5, "1-2:4-6:9"), (8, "1-2:4-6:8-9"), (3, "1-6:8-9")]
        {
            let before = gtids.clone();
            gtids.insert(Gtid((7, String::new()), number));
            assert_eq!(gtids, set(&format!("{expected}:tag:4")));
            assert!(gtids.includes(&before) && !before.includes(&gtids));
        }
        assert_eq!(gtids.count(), 9);
        assert_eq!(String::from(gtids), format!("{SERVER}:1-6:8-9,{SERVER}:tag:4-4"));
    }
}
