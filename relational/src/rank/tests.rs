//! Top-N against a sort of each key's rows.

use std::cmp::Reverse;

use isobar_types::SortKey;
use rand::Rng;
use rand::rngs::SmallRng;

use crate::testing::{
    Cells, KEY, Record, TIME, Task, VALUE, ascending, by_key, changelog, final_table, for_each_seed, inserts,
    timed_inserts, whole_rows,
};
use crate::{Rank, StateTtl, Ties};

const LARGEST_FIRST: SortKey = SortKey { column: VALUE, descending: true, nulls_first: false };

fn random_rank(ties: Ties, order: &[SortKey], random: &mut SmallRng) -> Rank {
    let limit = random.random_range(1..=4);
    Rank {
        keeping: whole_rows(order),
        offset: random.random_range(0..limit),
        limit,
        numbered: random.random(),
        ties,
        window_time: None,
        lifetime: StateTtl::default(),
        ends_job: false,
    }
}

/// The result for one partition. Rows with the same value stay in the order given.
fn top(rank: &Rank, mut rows: Vec<Record>) -> Vec<Cells> {
    rows.sort_by_key(|row| Reverse(row.value));
    let with_place = |(row, place): (&Record, i64)| {
        let mut cells = row.cells();
        cells.extend(rank.numbered.then(|| place.into()));
        cells
    };
    rows.iter().zip(1..).take(rank.limit).skip(rank.offset).map(with_place).collect()
}

#[test]
fn ties_among_inserts_go_to_the_earlier_or_the_later_row() {
    for_each_seed(|random| {
        let records = inserts(random);
        for ties in [Ties::Earlier, Ties::Later] {
            let rank = random_rank(ties, &[LARGEST_FIRST], random);
            let expected = by_key(&records).into_values().flat_map(|mut rows| {
                if ties == Ties::Later {
                    rows.reverse();
                }
                top(&rank, rows)
            });
            Task::new(Rank::KIND, &rank).run(&records, random).assert_table(expected);
        }
    });
}

#[test]
fn rows_move_up_when_those_before_them_are_retracted() {
    for_each_seed(|random| {
        let rank = random_rank(Ties::ByValue, &[LARGEST_FIRST, ascending(TIME)], random);
        let records = changelog(random, 1);
        let expected = by_key(&final_table(&records)).into_values().flat_map(|mut rows| {
            rows.sort_by_key(|row| row.time);
            top(&rank, rows)
        });
        Task::new(Rank::KIND, &rank).run(&records, random).assert_table(expected);
    });
}

#[test]
fn a_windows_top_is_emitted_once_when_it_closes() {
    for_each_seed(|random| {
        let rank = Rank { window_time: Some(TIME), ..random_rank(Ties::Earlier, &[LARGEST_FIRST], random) };
        let records = timed_inserts(random);
        let (mut open, late): (Vec<Record>, Vec<_>) =
            records.iter().partition(|row| row.time > row.watermark.0);
        open.sort_by_key(|row| row.time);
        let windows = open.chunk_by(|before, after| before.time == after.time);
        let expected = windows.flat_map(|rows| by_key(rows).into_values()).flat_map(|rows| top(&rank, rows));

        let outcome = Task::new(Rank::KIND, &rank).keyed_by(&[KEY, TIME]).run(&records, random);
        outcome.assert_final(expected);
        outcome.assert_on_time(TIME);
        assert_eq!(outcome.late_rows, late.len());
    });
}
