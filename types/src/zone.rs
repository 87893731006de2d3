//! Time zones, between microseconds since 1970 and what a zone's clocks show.

use chrono::{FixedOffset, Offset, TimeZone};
use chrono_tz::Tz;

use crate::time::{self, DAY, SECOND, take_offset};

/// A rule for how far clocks are from UTC at each instant.
pub enum Zone {
    /// One of the IANA database, with its daylight saving and its history.
    Region(Tz),
    /// The same offset at all times.
    Fixed(FixedOffset),
}

/// A name that is neither a region nor an offset.
#[derive(Debug, thiserror::Error)]
#[error("'{0}' is not a time zone; write one such as 'Europe/Paris' or 'GMT+01:00'")]
pub struct UnknownZone(String);

impl Zone {
    /// Reads `America/New_York`, `PST`, `UTC` or `GMT-08:00`.
    pub fn named(name: &str) -> Result<Self, UnknownZone> {
        let region = match name {
            "PST" => Some(Tz::America__Los_Angeles),
            "CST" => Some(Tz::America__Chicago),
            "IST" => Some(Tz::Asia__Kolkata),
            "JST" => Some(Tz::Asia__Tokyo),
            _ => name.parse().ok(),
        };
        let fixed = || {
            let mut rest = name.trim_start_matches("GMT").trim_start_matches("UTC");
            let offset = take_offset(&mut rest).filter(|_| rest.is_empty())?;
            FixedOffset::east_opt(offset.num_seconds() as i32).map(Self::Fixed)
        };
        let zone = region.map(Self::Region).or_else(fixed);
        zone.ok_or_else(|| UnknownZone(name.into()))
    }

    /// How many microseconds east of UTC the zone's clocks are at an instant.
    pub fn offset_at(&self, instant: i64) -> i64 {
        let offset = time::to_civil(instant).map(|utc| match self {
            Self::Region(zone) => zone.offset_from_utc_datetime(&utc).fix(),
            Self::Fixed(offset) => *offset,
        });
        offset.map_or(0, |offset| i64::from(offset.local_minus_utc()) * SECOND)
    }

    /// What the zone's clocks show at an instant.
    pub fn to_local(&self, instant: i64) -> i64 {
        instant.saturating_add(self.offset_at(instant))
    }

    /// When the zone's clocks show `local`. A time that happens twice is the later one, and one that is skipped has
    /// the earlier offset.
    pub fn to_instant(&self, local: i64) -> i64 {
        let before = self.offset_at(local.saturating_sub(DAY));
        let after = self.offset_at(local.saturating_add(DAY));
        let is_after_change = self.offset_at(local.saturating_sub(after)) == after;
        local.saturating_sub(if is_after_change { after } else { before })
    }

    /// The same, but a time that happens twice is the earlier one.
    pub fn to_first_instant(&self, local: i64) -> i64 {
        let before = self.offset_at(local.saturating_sub(DAY));
        let early = local.saturating_sub(before);
        if self.offset_at(early) == before { early } else { self.to_instant(local) }
    }
}
