//! When a task's rows are due. The tasks that have rows share their spout's pace evenly.

use isobar_dataflow::{Batching, Due, Moment, Pace};

use crate::task::meter::{Meter, Schedule};

pub struct Pacer {
    pace: Pace,
    /// The rows that are out, as the pace counts them: each of this task's stands for one of every reader.
    pub released: u64,
    /// How many tasks share the pace now.
    pub readers: u64,
}

/// What a pace lets a task release.
pub enum Allowed {
    Rows(usize),
    /// Nothing until then, if ever.
    NotBefore(Option<Moment>),
}

impl Pacer {
    pub fn new(pace: Pace) -> Self {
        Self { pace, released: 0, readers: 1 }
    }

    /// Rows that came due since `paced` were out are a backlog, unless the job's clock has started again.
    pub fn resume(&mut self, paced: u64, now: Moment) {
        self.released = self.pace.rows_due(now).min(paced);
    }

    /// Rows that did not exist were not due, so the pace goes on from now.
    pub fn skip_to(&mut self, now: Moment) {
        self.released = self.caught_up(now);
    }

    /// What would be out if only one row were due now.
    pub fn caught_up(&self, now: Moment) -> u64 {
        self.released.max(self.pace.rows_due(now).saturating_sub(self.readers))
    }

    /// A batch once it is full, or what is due once the first row has lingered.
    pub fn allowed(&self, batching: Batching, now: Moment) -> Allowed {
        let full = self.due_at(batching.rows);
        let lingered = self.due_at(1).map(|first| first + batching.linger);
        match full.into_iter().chain(lingered).min() {
            Some(ready) if ready <= now => {
                let due = self.pace.rows_due(now).saturating_sub(self.released) / self.readers;
                Allowed::Rows(batching.rows.min(due.max(1) as usize))
            }
            ready => Allowed::NotBefore(ready),
        }
    }

    /// Counts the task's next rows as out, and tells when they were due.
    pub fn release(&mut self, rows: usize) -> Option<Due> {
        let due = self.due_at(1).zip(self.due_at(rows)).map(|(first, last)| Due { first, last });
        self.released += rows as u64 * self.readers;
        due
    }

    /// When the task's nth row from here on is due.
    fn due_at(&self, nth: usize) -> Option<Moment> {
        self.pace.due_at(self.released + nth as u64 * self.readers)
    }

    /// A backlog that the task has taken over did not arrive in its time.
    pub fn publish(&self, meter: &mut Meter, now: Moment) {
        let new = || Schedule {
            pace: self.pace.clone(),
            released: 0,
            counted: self.pace.rows_due(now),
            counted_at: now,
            readers: 1,
        };
        let schedule = meter.schedule.get_or_insert_with(new);
        schedule.released = self.released;
        schedule.readers = self.readers;
    }
}
