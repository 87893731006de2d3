//! Each kind of window against a list of all windows, and of the rows that each holds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use isobar_dataflow::{Batch, Combiner, Transform};
use isobar_types::Value;
use isobar_types::time::MILLISECOND;
use rand::Rng;
use rand::rngs::SmallRng;

use crate::testing::{Cells, Record, TIME, Task, aggregates, by_key, for_each_seed, timed_inserts};
use crate::{Aggregation, AssignWindows, FixedWindows, PaneAggregate, PartialAggregate, SessionAggregate};

/// Tumbling, hopping with overlaps or gaps, or cumulative.
fn random_windows(random: &mut SmallRng) -> FixedWindows {
    let step = random.random_range(1..=5) * MILLISECOND;
    let offset = random.random_range(-3..=3) * MILLISECOND;
    match random.random_range(0..3) {
        0 => FixedWindows::tumble(step, offset),
        1 => {
            FixedWindows { size: random.random_range(1..=12) * MILLISECOND, step, offset, cumulative: false }
        }
        _ => FixedWindows { size: random.random_range(1..=4) * step, step, offset, cumulative: true },
    }
}

/// The windows that hold a time, found among all that are anywhere near the input.
fn windows_at(FixedWindows { size, step, offset, cumulative }: FixedWindows, time: i64) -> Vec<Range<i64>> {
    let mut windows = Vec::new();
    for number in -50..150 {
        if cumulative {
            let start = offset + number * size;
            windows.extend((1..=size / step).map(|steps| start..start + steps * step));
        } else {
            let start = offset + number * step;
            windows.push(start..start + size);
        }
    }
    windows.retain(|window| window.contains(&time));
    windows
}

fn with_bounds(mut cells: Cells, window: &Range<i64>) -> Cells {
    cells.extend([window.start, window.end].map(Value::from));
    cells
}

#[test]
fn each_row_is_copied_for_each_of_its_windows_even_if_it_is_late() {
    for_each_seed(|random| {
        let windows = random_windows(random);
        let records = timed_inserts(random);
        let expected = records.iter().flat_map(|record| {
            let copy = |window| (record.kind, with_bounds(record.cells(), &window));
            windows_at(windows, record.time).into_iter().map(copy)
        });

        let task = Task::new(AssignWindows::KIND, &AssignWindows { time: TIME, windows });
        task.run(&records, random).assert_changes(expected);
    });
}

#[test]
fn a_fixed_window_aggregates_the_rows_that_came_before_it_closed() {
    for_each_seed(|random| {
        let windows = random_windows(random);
        let records = timed_inserts(random);
        let mut groups = BTreeMap::<_, Vec<Record>>::new();
        let mut late_rows = 0;
        for record in &records {
            let (open, closed): (Vec<_>, Vec<_>) = windows_at(windows, record.time)
                .into_iter()
                .partition(|window| record.watermark.0 < window.end - MILLISECOND);
            late_rows += usize::from(open.is_empty() && !closed.is_empty());
            for window in open {
                groups.entry((record.key, window.start, window.end)).or_default().push(*record);
            }
        }
        let expected = groups
            .iter()
            .map(|((_, start, end), group)| with_bounds(aggregates::results(group), &(*start..*end)));

        let bolt = PaneAggregate { aggregation: aggregates::unordered(false), time: TIME, windows };
        let outcome = Task::new(PaneAggregate::KIND, &bolt).run(&records, random);
        outcome.assert_final(expected);
        assert_eq!(outcome.late_rows, late_rows);
    });
}

struct Session {
    span: Range<i64>,
    rows: Vec<Record>,
}

/// One key's sessions. A row is left out if it is in no session that is open at its watermark.
fn sessions(records: &[Record], gap: i64) -> Vec<Session> {
    let mut sessions: Vec<Session> = Vec::new();
    for record in records {
        let own = record.time..record.time + gap;
        let is_open = |session: &Session| session.span.end > record.watermark.0;
        let touches = |session: &Session| session.span.start <= own.end && own.start <= session.span.end;
        let mut merged = Session { span: own.clone(), rows: vec![*record] };
        for other in sessions.extract_if(.., |session| is_open(session) && touches(session)) {
            merged.span = merged.span.start.min(other.span.start)..merged.span.end.max(other.span.end);
            merged.rows.extend(other.rows);
        }
        if is_open(&merged) {
            sessions.push(merged);
        }
    }
    sessions
}

#[test]
fn a_session_aggregates_the_rows_that_are_at_most_a_gap_apart() {
    for_each_seed(|random| {
        let gap = random.random_range(1..=5) * MILLISECOND;
        let records = timed_inserts(random);
        let sessions: Vec<_> = by_key(&records).values().flat_map(|rows| sessions(rows, gap)).collect();
        let expected =
            sessions.iter().map(|session| with_bounds(aggregates::results(&session.rows), &session.span));
        let rows_in_sessions: usize = sessions.iter().map(|session| session.rows.len()).sum();

        let bolt = SessionAggregate { aggregation: aggregates::unordered(false), time: TIME, gap };
        let outcome = Task::new(SessionAggregate::KIND, &bolt).run(&records, random);
        outcome.assert_final(expected);
        assert_eq!(outcome.late_rows, records.len() - rows_in_sessions);
    });
}

/// Combines every batch that it can, and counts those.
struct Combined(PartialAggregate, Arc<AtomicUsize>);

impl Transform for Combined {
    fn apply(&self, batch: Batch) -> isobar_dataflow::Result<Batch> {
        let combined = self.0.combine(&batch)?;
        self.1.fetch_add(usize::from(combined.is_some()), Ordering::Relaxed);
        Ok(combined.unwrap_or(batch))
    }
}

#[test]
fn combining_changes_neither_windows_nor_the_count_of_late_rows() {
    let combined_batches = Arc::<AtomicUsize>::default();
    for_each_seed(|random| {
        let windows = random_windows(random);
        let mut aggregation = Aggregation { input_width: Some(3), ..aggregates::unordered(false) };
        aggregation.aggregates.retain(|aggregate| !aggregate.distinct);
        let partial = PartialAggregate::new(&aggregation, Some((TIME, windows))).unwrap();
        let copies = |record: Record| {
            (0..8).map(move |nth| Record { value: record.value.map(|value| value * nth), ..record })
        };
        let records = Vec::from_iter(timed_inserts(random).into_iter().flat_map(copies));

        let task = || {
            Task::new(
                PaneAggregate::KIND,
                &PaneAggregate { aggregation: aggregation.clone(), time: TIME, windows },
            )
        };
        let plain = task().run(&records, &mut random.clone());
        let combined = task().after(Combined(partial, combined_batches.clone())).run(&records, random);
        combined.assert_final(plain.changes.into_iter().map(|change| change.cells));
        assert_eq!(combined.late_rows, plain.late_rows);
    });
    assert!(combined_batches.load(Ordering::Relaxed) > 100);
}
