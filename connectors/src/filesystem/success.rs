//! `'sink.partition-commit.policy.kind' = 'success-file'`: an empty file that says a partition is complete.

use std::collections::BTreeMap;
use std::path::Path;

use isobar_dataflow::{EventClock, Result, TableSpec, Watermark};
use isobar_types::date_pattern::Pattern;
use isobar_types::{Zone, time};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::options;
use super::store::Store;
use crate::format::times;
use crate::{Options, Planned};

/// When a table's partitions count as complete, and what marks them.
#[derive(Serialize, Deserialize)]
pub struct SuccessFiles {
    name: String,
    /// In microseconds.
    delay: i64,
    /// How a partition's values spell its time, if the watermark decides and not the clock.
    pattern: Option<String>,
    /// The form of what that gives, if the table names one.
    #[serde(default)]
    formatter: Option<Pattern>,
    /// The zone of a partition's time, if the watermark is an instant.
    #[serde(default)]
    zone: Option<String>,
}

/// The partitions that have rows and no success file for them.
#[derive(Clone, Default)]
pub struct UnmarkedPartitions {
    /// With the time from which each is complete.
    pub(crate) waiting: BTreeMap<String, i64>,
    /// Those whose files the next commit shows.
    pub complete: Vec<String>,
}

impl SuccessFiles {
    /// `None` if the table asks for none.
    pub fn plan(table: &TableSpec, options: &mut Options) -> Planned<Option<Self>> {
        let wanted = options.get(&options::COMMIT_POLICY)?;
        let by_watermark = options.value(&options::BY_WATERMARK)?;
        let delay = options.value(&options::COMMIT_DELAY)?.as_micros() as i64;
        let name = options.value(&options::MARKER)?;
        let first_column = table.partition.first().map(|at| format!("${}", table.columns[*at].name));
        let pattern = options.get(&options::TIME_PATTERN)?.or(first_column).filter(|_| by_watermark);
        let formatter = options.given(&options::TIME_FORMAT).map(Pattern::new).transpose();
        let formatter = formatter.map_err(|why| options.error(&options::TIME_FORMAT, why))?;
        options.get(&options::EXTRACTOR)?;
        let zone = match (options.get(&options::TIME_ZONE)?, &table.event_clock) {
            (_, EventClock::Local) => None,
            (None, EventClock::Instant(zone)) => Some(zone.clone()),
            (given, _) => given,
        };
        Ok(wanted.map(|()| Self { name, delay, pattern, formatter, zone }))
    }

    /// The folder has rows, so it needs a success file.
    pub fn note_rows(&self, folder: &str, unmarked: &mut UnmarkedPartitions) -> Result<()> {
        if !unmarked.waiting.contains_key(folder) {
            unmarked.waiting.insert(folder.into(), self.complete_at(folder)?);
        }
        Ok(())
    }

    fn complete_at(&self, folder: &str) -> Result<i64> {
        let Some(pattern) = &self.pattern else { return Ok(time::now().saturating_add(self.delay)) };
        let local = time_of(folder, pattern, self.formatter.as_ref())?.saturating_add(self.delay);
        Ok(self
            .zone
            .as_deref()
            .map(Zone::named)
            .transpose()?
            .map_or(local, |zone| zone.to_first_instant(local)))
    }

    /// At a barrier, notes the folders whose time has passed.
    pub fn find_complete(&self, unmarked: &mut UnmarkedPartitions, watermark: Watermark) {
        let now =
            if self.pattern.is_some() || watermark == Watermark::END { watermark.0 } else { time::now() };
        unmarked
            .complete
            .extend(unmarked.waiting.extract_if(.., |_, due| *due < now).map(|(folder, _)| folder));
    }

    /// Once every task has committed, marks the folders that were found complete.
    pub fn write(&self, store: &Store, root: &Path, unmarked: &mut UnmarkedPartitions) -> Result<()> {
        for path in unmarked.complete.iter().map(|folder| root.join(folder).join(&self.name)) {
            store.put(&path, Vec::new())?;
        }
        unmarked.complete.clear();
        Ok(())
    }
}

/// A partition's local time, in microseconds since 1970.
fn time_of(folder: &str, pattern: &str, formatter: Option<&Pattern>) -> Result<i64> {
    let mut values: Vec<_> = folder.split('/').filter_map(|part| part.split_once('=')).collect();
    values.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
    let put_in = |text: String, (name, value): &(&str, &str)| {
        text.replace(&format!("${name}"), &percent_decode_str(value).decode_utf8_lossy())
    };
    let spelt = values.iter().fold(pattern.to_owned(), put_in);
    let advice = "set 'partition.time-extractor.timestamp-pattern', as in '$day $hour:00:00', or its \
        'timestamp-formatter'";
    let usual = || time::Written::parse(&spelt).or_else(|| times::parse(&spelt)).map(|time| time.local);
    let nanos = formatter.map_or_else(usual, |formatter| formatter.instant(&spelt));
    Ok(nanos
        .and_then(|nanos| i64::try_from(nanos / times::NANOS_PER_MICRO).ok())
        .ok_or_else(|| format!("the partition {folder} has no time, since '{spelt}' is none; {advice}"))?)
}
