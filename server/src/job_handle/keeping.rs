//! When a job's past is read from the storage, and when it is written there.

use std::time::{Duration, Instant};

use isobar_nimbus::master::unix_time;
use isobar_nimbus::report::Verdict;
use isobar_nimbus::{JobState, Report};
use isobar_operator_state::{StateError, Storage};

use super::JobHandle;
use super::archive::{Archive, Past};
use crate::config::Config;

/// A crash loses at most this much of the charts and the log. Events are saved at the first chance.
const SAVE_INTERVAL: Duration = Duration::from_secs(10);

/// How the stored file stands to what is in memory.
#[derive(Default)]
pub enum Kept {
    /// Nothing may be written over it yet.
    #[default]
    Unread,
    Read {
        /// When the last leader wrote it, until a master has asked.
        last_seen: Option<Duration>,
        saved: Option<(Instant, Outline)>,
    },
    /// The job is forgotten, or the file is of a later release.
    Never,
}

/// Enough to tell whether anything has changed.
#[derive(Clone, Copy, PartialEq)]
pub struct Outline {
    events: (JobState, Verdict, u64, [Option<f64>; 2]),
    progress: (f64, u64),
}

impl JobHandle {
    /// Takes up the job's stored past, unless it has already. Fails only while the storage is away.
    pub fn restore(&self, config: &Config) -> Result<(), StateError> {
        let mut kept = self.kept.lock();
        if !matches!(*kept, Kept::Unread) {
            return Ok(());
        }
        let storage = folder(config);
        let read = |_| Archive::read(&storage.get(&self.id, None)?);
        let last_seen = match storage.find(&self.id)?.map(read).transpose() {
            Ok(past) => past.map(|past| self.take_up(past)),
            Err(error @ StateError::Unavailable(_)) => return Err(error),
            Err(error) => {
                self.log.lock().add(&format!("The job's earlier history cannot be read: {error}."));
                if matches!(error, StateError::Unsupported(_)) {
                    *kept = Kept::Never;
                    return Ok(());
                }
                None
            }
        };
        *kept = Kept::Read { last_seen, saved: None };
        Ok(())
    }

    /// Returns when it was saved.
    fn take_up(&self, Past { saved_at, report, history, log }: Past) -> Duration {
        self.log.lock().prepend(log);
        self.history.lock().tiers = history.tiers;
        let recorded = self.report.lock().clone();
        if !recorded.state.is_over() {
            self.start_from(&report.continued());
        } else if recorded.usage.seconds == report.usage.seconds {
            // The record of an ended job has room for only the last few of these.
            self.start_from(&Report {
                decisions: report.decisions,
                reconfigurations: report.reconfigurations,
                ..recorded
            });
        }
        saved_at
    }

    /// When an earlier leader last saw the job. Only the first master of a term is told.
    pub fn take_last_seen(&self) -> Option<Duration> {
        let Kept::Read { last_seen, .. } = &mut *self.kept.lock() else { return None };
        last_seen.take()
    }

    /// Writes the job's past if it has changed, and that is either due or wanted `at_once`.
    pub fn save(&self, config: &Config, at_once: bool) -> Result<(), StateError> {
        self.restore(config)?;
        let Kept::Read { saved, .. } = &mut *self.kept.lock() else { return Ok(()) };
        let outline = self.outline();
        let is_due = |(at, before): (Instant, Outline)| {
            before != outline && (at_once || before.events != outline.events || at.elapsed() >= SAVE_INTERVAL)
        };
        if saved.is_none_or(is_due) {
            let report = self.report.lock().clone();
            let archive = Archive::new(unix_time(), report, &self.history.lock(), &self.log.lock());
            folder(config).put(&self.id, archive.write())?;
            *saved = Some((Instant::now(), outline));
        }
        Ok(())
    }

    /// Deletes the job's checkpoints and its past.
    pub fn delete(&self, config: &Config) -> isobar_dataflow::Result<()> {
        *self.kept.lock() = Kept::Never;
        self.checkpoints(config).remove_all()?;
        Ok(folder(config).delete(&self.id)?)
    }

    fn outline(&self) -> Outline {
        let lines = self.log.lock().count;
        let report = self.report.lock();
        let last_failure = report.failures.last().map(|failure| failure.at_unix_s);
        let last_decision = report.decisions.last().map(|decision| decision.at_unix_s);
        // Many a job is degraded for a moment, again and again.
        let verdict =
            Some(report.health.verdict).filter(|verdict| *verdict != Verdict::Degraded).unwrap_or_default();
        Outline {
            events: (report.state, verdict, report.revision, [last_failure, last_decision]),
            progress: (report.usage.seconds, lines),
        }
    }
}

fn folder(config: &Config) -> Storage {
    config.storage.folder(Config::HISTORY)
}
