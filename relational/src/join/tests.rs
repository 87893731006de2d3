//! Each join against nested loops over its two tables.

use isobar_dataflow::{RowKind, Watermark};
use isobar_types::time::MILLISECOND;
use isobar_types::{Type, Value};
use rand::Rng;
use rand::rngs::SmallRng;

use super::bolt::PAIRS_PER_CALL;
use super::{LEFT, RIGHT};
use crate::JoinKind::{self, Full, Inner, Left, Mark, Right, Semi};
use crate::testing::{
    Cells, KEY, Record, TIME, Task, changelog, final_table, for_each_seed, on_time, timed_inserts, whole_rows,
};
use crate::{Comparison, Expr, Join, JoinRetention, JoinSide, StateTtl, TemporalJoin};

const KINDS: [JoinKind; 6] = [Inner, Left, Right, Full, Semi, Mark];
/// How many columns each side has.
const WIDTH: usize = 3;

fn sides(time: Option<usize>, updating: bool) -> [JoinSide; 2] {
    [LEFT, RIGHT].map(|_| JoinSide { keeping: whole_rows(&[]), strict: vec![KEY], time, updating })
}

/// On equal keys, and with `has_residual` also on `left.value < right.value`.
fn join(kind: JoinKind, retention: JoinRetention, sides: [JoinSide; 2], has_residual: bool) -> Join {
    let is_less = Comparison::Less.of(Expr::column(0, Type::BigInt), Expr::column(1, Type::BigInt)).unwrap();
    Join {
        kind,
        retention,
        sides,
        left_inputs: 1,
        residual: has_residual.then(|| ([false, false, true].repeat(2), is_less)),
        wanted: vec![true; 2 * WIDTH],
        lifetime: StateTtl::default(),
    }
}

fn matches(join: &Join, left: &Record, right: &Record) -> bool {
    let is_in_interval = match join.retention {
        JoinRetention::Interval { lower, upper } => (lower..=upper).contains(&(right.time - left.time)),
        JoinRetention::Forever | JoinRetention::Lookup => true,
    };
    let is_less = left.value.zip(right.value).is_some_and(|(left, right)| left < right);
    left.key.is_some() && left.key == right.key && is_in_interval && (join.residual.is_none() || is_less)
}

fn pair(left: Option<&Record>, right: Option<&Record>) -> Cells {
    [left, right].map(|side| side.map_or(vec![Value::Null; WIDTH], Record::cells)).concat()
}

fn nested_loops(join: &Join, table: &[Record]) -> Vec<Cells> {
    let (lefts, rights): (Vec<&Record>, Vec<_>) = table.iter().partition(|record| record.input == LEFT);
    let mut result = Vec::new();
    for left in &lefts {
        let found: Vec<_> = rights.iter().filter(|right| matches(join, left, right)).collect();
        match join.kind {
            Semi if found.is_empty() => {}
            Semi => result.push(left.cells()),
            Mark => result.push([left.cells(), vec![(!found.is_empty()).into()]].concat()),
            Left | Full if found.is_empty() => result.push(pair(Some(left), None)),
            _ => result.extend(found.iter().map(|right| pair(Some(left), Some(right)))),
        }
    }
    if matches!(join.kind, Right | Full) {
        let unmatched = rights.iter().filter(|right| !lefts.iter().any(|left| matches(join, left, right)));
        result.extend(unmatched.map(|right| pair(None, Some(right))));
    }
    result
}

fn timed_inserts_on_both_sides(random: &mut SmallRng) -> Vec<Record> {
    let mut records = timed_inserts(random);
    for record in &mut records {
        record.input = random.random_range(LEFT..=RIGHT);
    }
    records
}

#[test]
fn a_regular_join_follows_changes_to_both_tables() {
    for_each_seed(|random| {
        let records = changelog(random, 2);
        for kind in KINDS {
            let join = join(kind, JoinRetention::Forever, sides(None, true), random.random());
            let outcome = Task::new(Join::KIND, &join).run(&records, random);
            outcome.assert_table(nested_loops(&join, &final_table(&records)));
        }
    });
}

#[test]
fn an_interval_join_gives_final_rows_and_drops_late_ones() {
    for_each_seed(|random| {
        let lower = random.random_range(-6..=3) * MILLISECOND;
        let upper = lower + random.random_range(0..=8) * MILLISECOND;
        let records = timed_inserts_on_both_sides(random);
        let on_time = on_time(&records);
        for kind in KINDS {
            let join = join(
                kind,
                JoinRetention::Interval { lower, upper },
                sides(Some(TIME), false),
                random.random(),
            );
            let outcome = Task::new(Join::KIND, &join).run(&records, random);
            outcome.assert_final(nested_loops(&join, &on_time));
            outcome.assert_on_time(TIME);
            if kind.gives_pairs() {
                outcome.assert_on_time(WIDTH + TIME);
            }
            assert_eq!(outcome.late_rows, records.len() - on_time.len());
        }
    });
}

#[test]
fn a_lookup_join_gives_final_rows_whichever_side_comes_first() {
    for_each_seed(|random| {
        let mut records = timed_inserts_on_both_sides(random);
        // The right side ends halfway, and there is no watermark until then.
        let halfway = records.len() / 2;
        for record in &mut records[..halfway] {
            record.watermark = Watermark::START;
        }
        for record in &mut records[halfway..] {
            record.input = LEFT;
        }
        for kind in [Inner, Left] {
            let join = join(kind, JoinRetention::Lookup, sides(None, false), random.random());
            let outcome = Task::new(Join::KIND, &join).run(&records, random);
            outcome.assert_table(nested_loops(&join, &records));
            assert!(outcome.changes.iter().all(|change| change.kind == RowKind::Insert));
        }
    });
}

#[test]
fn rows_that_a_large_batch_puts_off_are_joined_once() {
    let rows_per_side = PAIRS_PER_CALL.isqrt() + 10;
    let record = |at: usize| Record {
        key: Some(0),
        time: at as i64,
        value: Some(at as i64),
        kind: RowKind::Insert,
        input: at / rows_per_side,
        watermark: Watermark::START,
    };
    let records: Vec<_> = (0..2 * rows_per_side).map(record).collect();
    for has_residual in [false, true] {
        let join = join(Semi, JoinRetention::Forever, sides(None, false), has_residual);
        let (lefts, rights) = records.split_at(rows_per_side);
        let outcome = Task::new(Join::KIND, &join).run_batches(&[rights, lefts]);
        outcome.assert_table(lefts.iter().map(Record::cells));
    }
}

/// The row that the left row's key had at its time. Of two changes at one time, the later to arrive counts.
fn version_at<'a>(left: &Record, records: &'a [Record]) -> Option<&'a Record> {
    let changes = records.iter().filter(|right| right.input == RIGHT && right.kind != RowKind::UpdateBefore);
    let earlier =
        changes.filter(|right| left.key.is_some() && right.key == left.key && right.time <= left.time);
    earlier.max_by_key(|right| right.time).filter(|right| right.kind != RowKind::Delete)
}

#[test]
fn a_temporal_join_gives_each_row_the_version_of_its_time() {
    for_each_seed(|random| {
        let outer = random.random();
        let mut records = timed_inserts_on_both_sides(random);
        // Which rows a late version reaches depends on when it comes.
        records.retain(|record| record.input == LEFT || !record.is_late());
        for version in records.iter_mut().filter(|record| record.input == RIGHT) {
            let kinds = [RowKind::Insert, RowKind::UpdateBefore, RowKind::UpdateAfter, RowKind::Delete];
            version.kind = kinds[random.random_range(0..kinds.len())];
        }
        let on_time = on_time(&records);
        let expected = on_time.iter().filter(|record| record.input == LEFT).filter_map(|left| {
            let version = version_at(left, &records);
            (outer || version.is_some()).then(|| pair(Some(left), version))
        });

        let join = TemporalJoin {
            outer,
            sides: sides(Some(TIME), false),
            left_inputs: 1,
            lifetime: StateTtl::default(),
        };
        let outcome = Task::new(TemporalJoin::KIND, &join).run(&records, random);
        outcome.assert_table(expected);
        outcome.assert_on_time(TIME);
        assert_eq!(outcome.late_rows, records.len() - on_time.len());
    });
}

#[test]
fn a_row_with_more_candidates_than_one_call_takes_meets_each_once() {
    let record = |input, number: usize, kind| Record {
        key: Some(0),
        time: number as i64,
        value: Some(number as i64),
        kind,
        input,
        watermark: Watermark::START,
    };
    let rights =
        Vec::from_iter((0..PAIRS_PER_CALL + 100).map(|number| record(RIGHT, number, RowKind::Insert)));
    let lefts = [(1, RowKind::Insert), (9, RowKind::Delete), (2, RowKind::Insert), (1, RowKind::Delete)];
    let lefts = lefts.map(|(number, kind)| record(LEFT, number, kind));
    for has_residual in [false, true] {
        let join = join(Full, JoinRetention::Forever, sides(None, true), has_residual);
        let run = |batches: &[&[Record]]| Task::new(Join::KIND, &join).run_batches(batches).table();
        let in_few_pairs = Vec::from_iter([&lefts[2..3]].into_iter().chain(rights.chunks(10_000)));
        assert!(run(&[&rights, &lefts]) == run(&in_few_pairs));
    }
}
