//! Where a table starts in each partition, and where a bounded one stops.

use isobar_dataflow::OptionError;
use serde::{Deserialize, Serialize};

use super::client::Client;
use super::options::{self, Mode, Offsets};
use crate::{Options, Planned, TableOption};

/// The part of each partition that a table reads.
#[derive(Serialize, Deserialize)]
pub struct Range {
    pub start: OffsetSpec,
    pub stop: Option<OffsetSpec>,
}

/// Stands for one offset in each partition.
#[derive(PartialEq, Serialize, Deserialize)]
pub enum OffsetSpec {
    Earliest,
    Latest,
    /// What the group has committed.
    Group,
    /// The first message at or after this many milliseconds since 1970.
    Time(i64),
    /// By partition.
    Offsets(Offsets),
}

impl Range {
    pub fn plan(upserts: bool, options: &mut Options) -> Planned<Self> {
        let start =
            OffsetSpec::plan(&options::START, &options::START_TIME, &options::START_OFFSETS, options)?;
        let stop = OffsetSpec::plan(&options::STOP, &options::STOP_TIME, &options::STOP_OFFSETS, options)?;
        Ok(Self {
            start: start.unwrap_or(if upserts { OffsetSpec::Earliest } else { OffsetSpec::Group }),
            stop,
        })
    }

    pub fn is_bounded(&self) -> bool {
        self.stop.is_some()
    }

    /// Refuses to go by a group's offsets if the table names no group.
    pub fn check_group(&self, client: &Client) -> Planned<()> {
        if client.group().is_some()
            || (self.start != OffsetSpec::Group && self.stop != Some(OffsetSpec::Group))
        {
            return Ok(());
        }
        let advice = "name it in 'properties.group.id', or set 'scan.startup.mode' = 'earliest-offset' or \
            'latest-offset'";
        let message = format!("the table goes by a consumer group's offsets; {advice}");
        Err(OptionError { option: "properties.group.id".into(), message })
    }
}

impl OffsetSpec {
    fn plan(
        mode: &TableOption<Mode>,
        time: &TableOption<u64>,
        offsets: &TableOption<Offsets>,
        options: &mut Options,
    ) -> Planned<Option<Self>> {
        let given_time = options.get(time)?.and_then(|time| time.try_into().ok());
        let given_offsets = options.get(offsets)?;
        let chosen = options.get(mode)?;
        let lacks = |key: String| OptionError {
            message: format!("this '{}' needs the option '{key}'; add it to WITH (…)", options.key(mode)),
            option: key,
        };
        Ok(Some(match chosen {
            Some(Mode::Earliest) => Self::Earliest,
            Some(Mode::Latest) => Self::Latest,
            Some(Mode::Group) => Self::Group,
            Some(Mode::Time) => Self::Time(given_time.ok_or_else(|| lacks(options.key(time)))?),
            Some(Mode::Offsets) => Self::Offsets(given_offsets.ok_or_else(|| lacks(options.key(offsets)))?),
            Some(Mode::Unbounded) | None => return Ok(None),
        }))
    }
}
