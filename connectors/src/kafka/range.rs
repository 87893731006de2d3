//! Where a table starts in each partition, and where a bounded one stops.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::client::Client;
use crate::options::error;
use crate::{Options, Planned};

#[derive(Serialize, Deserialize)]
pub struct Range {
    pub start: Place,
    pub stop: Option<Place>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Place {
    Earliest,
    Latest,
    /// What the group has committed.
    Group,
    /// The first message at or after this many milliseconds since 1970.
    Time(i64),
    /// By partition.
    Offsets(BTreeMap<i32, i64>),
}

#[derive(Clone, Copy)]
enum Mode {
    Earliest,
    Latest,
    Group,
    Time,
    Offsets,
    Unbounded,
}

impl Range {
    pub fn plan(upserts: bool, options: &mut Options) -> Planned<Self> {
        let either = [
            ("latest-offset", Mode::Latest),
            ("group-offsets", Mode::Group),
            ("timestamp", Mode::Time),
            ("specific-offsets", Mode::Offsets),
        ];
        let start =
            Place::plan("startup", &[&[("earliest-offset", Mode::Earliest)], &either[..]].concat(), options)?;
        let stop =
            Place::plan("bounded", &[&[("unbounded", Mode::Unbounded)], &either[..]].concat(), options)?;
        Ok(Self { start: start.unwrap_or(if upserts { Place::Earliest } else { Place::Group }), stop })
    }

    pub fn is_bounded(&self) -> bool {
        self.stop.is_some()
    }

    pub fn check_group(&self, client: &Client) -> Planned<()> {
        if client.group().is_some() || (self.start != Place::Group && self.stop != Some(Place::Group)) {
            return Ok(());
        }
        let advice = "name it in 'properties.group.id', or set 'scan.startup.mode' = 'earliest-offset' or 'latest-offset'";
        Err(error("properties.group.id", format!("the table goes by a consumer group's offsets; {advice}")))
    }
}

impl Place {
    fn plan(end: &str, modes: &[(&str, Mode)], options: &mut Options) -> Planned<Option<Self>> {
        let (time_key, offsets_key) =
            (format!("scan.{end}.timestamp-millis"), format!("scan.{end}.specific-offsets"));
        let time = options.count::<u64>(&time_key)?.and_then(|time| time.try_into().ok());
        let offsets = options.read(
            &offsets_key,
            "a list such as 'partition:0,offset:42;partition:1,offset:7'",
            |list| {
                let number = |text: &str, name| {
                    text.trim().strip_prefix(name)?.trim().parse::<i64>().ok().filter(|it| *it >= 0)
                };
                let pair = |(partition, offset)| {
                    Some((number(partition, "partition:")?.try_into().ok()?, number(offset, "offset:")?))
                };
                list.split_terminator(';').map(|it| it.split_once(',').and_then(pair)).collect()
            },
        )?;
        let lacks = |key: &str| {
            error(key, format!("this 'scan.{end}.mode' needs the option '{key}'; add it to WITH (…)"))
        };
        Ok(Some(match options.choice(&format!("scan.{end}.mode"), modes)? {
            Some(Mode::Earliest) => Self::Earliest,
            Some(Mode::Latest) => Self::Latest,
            Some(Mode::Group) => Self::Group,
            Some(Mode::Time) => Self::Time(time.ok_or_else(|| lacks(&time_key))?),
            Some(Mode::Offsets) => Self::Offsets(offsets.ok_or_else(|| lacks(&offsets_key))?),
            Some(Mode::Unbounded) | None => return Ok(None),
        }))
    }
}
