//! Gives a stream other watermarks, so that the bolts after it need know only event time.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::Int64Array;
use arrow::datatypes::Int64Type;
use isobar_dataflow::{Batch, Bolt, Context, Emit, Result, Watermark};
use isobar_types::time::{self, HOUR, MILLISECOND};
use isobar_types::{Zone, column};
use serde::{Deserialize, Serialize};

/// Clocks are put back on a quarter of an hour.
const QUARTER_HOUR: i64 = HOUR / 4;
/// How often the clock's watermark moves.
const TICK: i64 = 10 * MILLISECOND;

/// Which time a stream's watermarks follow from here on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Retime {
    /// Appends the wall clock's time, which the watermark follows.
    Clock,
    /// Appends the time in this column as the clocks of a zone show it. The watermark follows those.
    Local(usize, String),
    /// Promises nothing until the input ends.
    Untimed,
}

impl Retime {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "retime";
}

/// One task of a [`Retime`].
pub(crate) struct Retimer {
    retime: Retime,
    zone: Zone,
    /// Never goes back, though the wall clock may.
    now: i64,
}

impl Retimer {
    pub fn new(retime: Retime) -> Result<Self> {
        let zone = Zone::named(if let Retime::Local(_, zone) = &retime { zone } else { "UTC" })?;
        Ok(Self { retime, zone, now: time::now() })
    }

    /// The earliest local time that is still to come. It stands still during an hour that will be repeated.
    fn local_watermark(&self, Watermark(instant): Watermark) -> Watermark {
        let changes = |later: &i64| self.zone.offset_at(*later) != self.zone.offset_at(instant);
        let now = self.zone.to_local(instant);
        if !changes(&instant.saturating_add(HOUR)) {
            return Watermark(now);
        }
        let mut next_quarters = (1..=HOUR / QUARTER_HOUR)
            .map(|count| (instant / QUARTER_HOUR + count).saturating_mul(QUARTER_HOUR));
        Watermark(next_quarters.find(changes).map_or(now, |change| now.min(self.zone.to_local(change))))
    }
}

impl Bolt for Retimer {
    type Entry = ();

    fn poll(&mut self, _: &mut Context<()>) -> Result<Option<Duration>> {
        self.now = self.now.max(time::now());
        Ok(matches!(self.retime, Retime::Clock)
            .then(|| Duration::from_micros((TICK - self.now % TICK) as u64)))
    }

    fn process(&mut self, mut batch: Batch, context: &mut Context<()>) -> Result<()> {
        let watermarks = batch.watermarks.take();
        match self.retime {
            Retime::Clock => {
                self.now = self.now.max(time::now());
                batch.columns.push(Arc::new(Int64Array::from_value(self.now, batch.rows)));
            }
            Retime::Local(at, _) => {
                let local = column::integers(&batch.columns[at])
                    .unary::<_, Int64Type>(|instant| self.zone.to_local(instant));
                batch.columns.push(Arc::new(local));
                batch.watermarks = watermarks
                    .map(|all| all.into_iter().map(|watermark| self.local_watermark(watermark)).collect());
            }
            Retime::Untimed => {}
        }
        context.effects.emit(batch);
        Ok(())
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        match self.retime {
            Retime::Clock => Watermark(self.now - self.now % TICK - MILLISECOND),
            Retime::Local(..) => self.local_watermark(input),
            Retime::Untimed => Watermark::START,
        }
    }
}

#[cfg(test)]
mod tests {
    use isobar_types::time::{MINUTE, SECOND};

    use super::*;
    use crate::testing::{TIME, Task, for_each_seed, timed_inserts};

    /// 2023-11-05 06:00 UTC, when New York's clocks went back from 02:00 to 01:00.
    const CLOCKS_GO_BACK: i64 = 1_699_164_000 * SECOND;
    /// The position of the column that the bolt appends.
    const APPENDED: usize = 3;

    fn in_new_york(instant: i64) -> i64 {
        instant - if instant < CLOCKS_GO_BACK { 4 * HOUR } else { 5 * HOUR }
    }

    fn to_new_york() -> Task {
        Task::new(Retime::KIND, &Retime::Local(TIME, "America/New_York".into()))
    }

    #[test]
    fn each_row_gets_its_local_time() {
        for_each_seed(|random| {
            let mut records = timed_inserts(random);
            for record in &mut records {
                record.time += CLOCKS_GO_BACK;
                record.watermark.0 += CLOCKS_GO_BACK;
            }
            let expected = records
                .iter()
                .map(|row| (row.kind, [row.cells(), vec![in_new_york(row.time).into()]].concat()));
            to_new_york().run(&records, random).assert_changes(expected);
        });
    }

    #[test]
    fn the_local_watermark_is_the_earliest_local_time_still_to_come() {
        let task = to_new_york();
        let instants: Vec<_> = (-150..150).map(|minutes| CLOCKS_GO_BACK + minutes * MINUTE).collect();
        for (at, instant) in instants.iter().enumerate() {
            let earliest = instants[at..].iter().map(|later| in_new_york(*later)).min().unwrap();
            assert_eq!(task.output_watermark(Watermark(*instant)), Watermark(earliest), "at {instant}");
        }
    }

    #[test]
    fn the_clocks_time_never_goes_back_and_stays_ahead_of_its_watermark() {
        for_each_seed(|random| {
            let records = timed_inserts(random);
            let outcome = Task::new(Retime::KIND, &Retime::Clock).run(&records, random);
            assert_eq!(outcome.changes.len(), records.len());
            assert!(outcome.changes.iter().map(|change| &change.cells[APPENDED]).is_sorted());
            outcome.assert_on_time(APPENDED);
        });
    }

    #[test]
    fn an_untimed_stream_keeps_its_rows_and_promises_nothing() {
        for_each_seed(|random| {
            let records = timed_inserts(random);
            let outcome = Task::new(Retime::KIND, &Retime::Untimed).run(&records, random);
            outcome.assert_changes(records.iter().map(|row| (row.kind, row.cells())));
            assert!(outcome.changes.iter().all(|change| change.promised == Watermark::START));
        });
    }
}
