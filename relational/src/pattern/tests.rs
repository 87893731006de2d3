//! `MATCH_RECOGNIZE` against a scan from each row, for this clause with any quantifier, time limit and way of skipping:
//!
//! ```sql
//! MEASURES A.time, COUNT(B.*), SUM(value), C.time
//! PATTERN (A B{least,most} C)
//! DEFINE A AS value < 4, B AS value > 0, C AS value > A.value
//! ```

use isobar_types::Type;
use isobar_types::time::MILLISECOND;
use rand::Rng;
use rand::rngs::SmallRng;

use crate::testing::{
    Cells, Record, TIME, Task, VALUE, aggregates, by_key, for_each_seed, on_time, timed_inserts, whole_rows,
};
use crate::{Aggregate, Comparison, Expr, Pattern, Pick, Probe, Recognize, Repeat, Skip, Variable};

const A: usize = 0;
const B: usize = 1;
const C: usize = 2;
const ONCE: Repeat = Repeat { least: 1, most: 1, reluctant: false };

fn last(variable: usize, column: usize) -> Probe {
    Probe {
        variable: Some(variable),
        pick: Pick::Row { column, kind: Type::BigInt, from_last: true, offset: 0 },
    }
}

fn random_pattern(random: &mut SmallRng) -> Pattern {
    // Its condition compares its own last value with `bound`, in which column 1 is the value of `A`.
    let variable = |at: usize, repeat, comparison: Comparison, bound| {
        let condition = comparison.of(Expr::column(0, Type::BigInt), bound).unwrap();
        let probes = [last(at, VALUE), last(A, VALUE)][..condition.columns().count()].to_vec();
        Variable {
            name: ["A", "B", "C"][at].into(),
            repeat,
            admits: None,
            condition: Some((condition, probes)),
        }
    };
    let least = random.random_range(0..=2);
    let most = [least.max(1), 3, u32::MAX][random.random_range(0..3)];
    let repeat = Repeat { least, most, reluctant: random.random() };
    let count = Aggregate { argument: None, ..aggregates::named("COUNT") };
    Pattern {
        variables: vec![
            variable(A, ONCE, Comparison::Less, Expr::literal(4, Type::BigInt)),
            variable(B, repeat, Comparison::Greater, Expr::literal(0, Type::BigInt)),
            variable(C, ONCE, Comparison::Greater, Expr::column(1, Type::BigInt)),
        ],
        measures: vec![
            last(A, TIME),
            Probe { variable: Some(B), pick: Pick::Aggregate(count) },
            Probe { variable: None, pick: Pick::Aggregate(aggregates::named("SUM")) },
            last(C, TIME),
        ],
        within: random.random_bool(0.5).then(|| random.random_range(2..=15) * MILLISECOND),
        skip: [Skip::PastLastRow, Skip::ToNextRow, Skip::ToLast(C)][random.random_range(0..3)],
    }
}

/// The match that starts at the first of the rows, if there is one.
fn match_at<'a>(pattern: &Pattern, rows: &'a [Record]) -> Option<&'a [Record]> {
    let Repeat { least, most, reluctant } = pattern.variables[B].repeat;
    let first_value = rows[0].value.filter(|value| *value < 4)?;
    for (row, taken) in rows[1..].iter().zip(0..) {
        if pattern.within.is_some_and(|within| row.time - rows[0].time >= within) {
            return None;
        }
        let can_repeat = taken < most && row.value > Some(0);
        let can_end = taken >= least && row.value > Some(first_value);
        // A greedy loop keeps each row that fits it.
        let is_greedy_loop = !reluctant && most > 1;
        if can_end && !(can_repeat && is_greedy_loop) {
            return Some(&rows[..taken as usize + 2]);
        }
        if !can_repeat {
            return None;
        }
    }
    None
}

fn all_matches(pattern: &Pattern, mut rows: Vec<Record>) -> Vec<Cells> {
    rows.sort_by_key(|row| row.time);
    let mut result = Vec::new();
    let mut start = 0;
    while start < rows.len() {
        let Some(found @ [first, repeats @ .., last]) = match_at(pattern, &rows[start..]) else {
            start += 1;
            continue;
        };
        let sum = aggregates::result(&aggregates::named("SUM"), found);
        result.push(vec![
            first.key.into(),
            first.time.into(),
            (repeats.len() as i64).into(),
            sum,
            last.time.into(),
        ]);
        start += match pattern.skip {
            Skip::PastLastRow => found.len(),
            Skip::ToNextRow => 1,
            Skip::ToFirst(_) | Skip::ToLast(_) => found.len() - 1,
        };
    }
    result
}

#[test]
fn matches_are_those_of_a_scan_over_each_keys_rows_in_order_of_time() {
    for_each_seed(|random| {
        let records = timed_inserts(random);
        let on_time = on_time(&records);
        let pattern = random_pattern(random);
        let expected: Vec<_> =
            by_key(&on_time).into_values().flat_map(|rows| all_matches(&pattern, rows)).collect();

        let bolt = Recognize { keys: vec![Type::BigInt], keeping: whole_rows(&[]), time: TIME, pattern };
        let outcome = Task::new(Recognize::KIND, &bolt).run(&records, random);
        outcome.assert_final(expected);
        if bolt.pattern.within.is_some() {
            outcome.assert_on_time(bolt.pattern.measures.len());
        }
        assert_eq!(outcome.late_rows, records.len() - on_time.len());
    });
}
