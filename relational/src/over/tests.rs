//! `OVER` against each function's definition, worked out afresh for each row of a sorted partition.

use std::collections::BTreeSet;

use isobar_types::time::MILLISECOND;
use isobar_types::{Type, Value};
use rand::Rng;
use rand::rngs::SmallRng;

use crate::testing::{
    Cells, KEY, Record, TIME, Task, VALUE, aggregates, ascending, by_key, changelog, final_table,
    for_each_seed, inserts, on_time, timed_inserts, whole_rows,
};
use crate::{Analytic, Frame, Over, Sequence, StateTtl};

fn task(sequence: Sequence, functions: &[Analytic]) -> Task {
    let order = (sequence != Sequence::Arrival).then(|| ascending(TIME));
    let over = Over {
        keeping: whole_rows(order.as_slice()),
        functions: functions.to_vec(),
        sequence,
        wanted: vec![true; 3 + functions.len()],
        lifetime: StateTtl::default(),
    };
    Task::new(Over::KIND, &over)
}

fn neighbour(places: i64) -> Analytic {
    Analytic::Neighbour { column: VALUE, kind: Type::BigInt, places, otherwise: KEY }
}

fn aggregates_over(frame: Frame) -> Vec<Analytic> {
    let all = aggregates::unordered(false).aggregates;
    all.into_iter().map(|aggregate| Analytic::Aggregate(aggregate, frame)).collect()
}

/// A frame that starts at or before the current row, and ends at most `ahead` rows or milliseconds after it.
fn random_frame(counts_rows: bool, ahead: i64, random: &mut SmallRng) -> Frame {
    let unit = if counts_rows { 1 } else { MILLISECOND };
    let start = random.random_bool(0.7).then(|| random.random_range(-4..=0) * unit);
    Frame { counts_rows, start, end: Some(random.random_range(0..=ahead) * unit) }
}

fn value_at(function: &Analytic, rows: &[Record], at: usize) -> Value<'static> {
    let current = rows[at];
    let before = rows.iter().filter(|row| row.time < current.time);
    match function {
        Analytic::RowNumber => (at as i64 + 1).into(),
        Analytic::Rank => (before.count() as i64 + 1).into(),
        Analytic::DenseRank => (BTreeSet::from_iter(before.map(|row| row.time)).len() as i64 + 1).into(),
        Analytic::PercentRank => (before.count() as f64 / (rows.len() - 1).max(1) as f64).into(),
        Analytic::CumulativeShare => {
            (rows.iter().filter(|row| row.time <= current.time).count() as f64 / rows.len() as f64).into()
        }
        Analytic::Tile(tiles) => {
            // Dealing the rows out like cards gives each tile its size.
            let mut dealt: Vec<_> = (1..=*tiles).cycle().take(rows.len()).collect();
            dealt.sort_unstable();
            dealt[at].into()
        }
        Analytic::Neighbour { places, .. } => {
            let other = at.checked_add_signed(*places as isize).and_then(|other| rows.get(other));
            other.map_or(current.key, |other| other.value).into()
        }
        Analytic::Aggregate(aggregate, frame) => {
            let distances = frame.start.unwrap_or(i64::MIN)..=frame.end.unwrap_or(i64::MAX);
            let distance = |other: usize| match frame.counts_rows {
                true => other as i64 - at as i64,
                false => rows[other].time - current.time,
            };
            let framed = (0..rows.len()).filter(|other| distances.contains(&distance(*other)));
            aggregates::result(aggregate, &Vec::from_iter(framed.map(|other| rows[other])))
        }
    }
}

/// The result for records that are in their partitions' order.
fn model(functions: &[Analytic], records: &[Record]) -> Vec<Cells> {
    let mut result = Vec::new();
    for rows in by_key(records).values() {
        for (at, row) in rows.iter().enumerate() {
            let values = functions.iter().map(|function| value_at(function, rows, at));
            result.push(row.cells().into_iter().chain(values).collect());
        }
    }
    result
}

fn by_time(mut records: Vec<Record>) -> Vec<Record> {
    records.sort_by_key(|record| record.time);
    records
}

#[test]
fn rows_in_order_of_arrival_see_those_before_them() {
    for_each_seed(|random| {
        let mut functions = aggregates_over(random_frame(true, 0, random));
        functions.extend([Analytic::RowNumber, neighbour(-2)]);
        let records = inserts(random);
        task(Sequence::Arrival, &functions).run(&records, random).assert_table(model(&functions, &records));
    });
}

#[test]
fn rows_in_event_time_wait_for_the_watermark_and_late_ones_are_dropped() {
    for_each_seed(|random| {
        let mut functions = aggregates_over(random_frame(random.random(), 0, random));
        functions.extend([Analytic::RowNumber, Analytic::Rank, Analytic::DenseRank, neighbour(-3)]);
        let records = timed_inserts(random);
        let on_time = by_time(on_time(&records));

        let outcome = task(Sequence::EventTime(TIME), &functions).run(&records, random);
        outcome.assert_table(model(&functions, &on_time));
        outcome.assert_on_time(TIME);
        assert_eq!(outcome.late_rows, records.len() - on_time.len());
    });
}

#[test]
fn a_partition_is_forgotten_once_no_frame_can_reach_its_rows() {
    for_each_seed(|random| {
        let start = Some(random.random_range(-4..=0) * MILLISECOND);
        let functions = aggregates_over(Frame { counts_rows: false, start, end: Some(0) });
        let records = timed_inserts(random);

        let outcome = task(Sequence::EventTime(TIME), &functions).run(&records, random);
        outcome.assert_final(model(&functions, &by_time(on_time(&records))));
    });
}

#[test]
fn a_revised_partition_follows_retractions_and_may_look_ahead() {
    for_each_seed(|random| {
        let mut functions = aggregates_over(random_frame(random.random(), 3, random));
        functions.extend([
            Analytic::Rank,
            Analytic::PercentRank,
            Analytic::CumulativeShare,
            Analytic::Tile(3),
        ]);
        functions.push(neighbour(1));
        let sequence = Sequence::Revised { measured: functions.iter().any(Analytic::measures) };
        let records = changelog(random, 1);

        let outcome = task(sequence, &functions).run(&records, random);
        outcome.assert_table(model(&functions, &by_time(final_table(&records))));
    });
}
