//! `GROUP BY` against aggregates of the table that its input leaves.

use isobar_dataflow::{RowKind, Transform};
use isobar_types::{Type, Value};
use rand::Rng;

use crate::testing::{
    KEY, TIME, Task, VALUE, aggregates, by_key, changelog, final_table, for_each_seed, inserts,
};
use crate::{Aggregate, Aggregation, Comparison, Expr, GroupAggregate, Project, StateTtl};

fn task(aggregation: Aggregation) -> Task {
    Task::new(GroupAggregate::KIND, &GroupAggregate(aggregation, StateTtl::default(), Default::default()))
}

#[test]
fn groups_follow_inserts_and_retractions() {
    for_each_seed(|random| {
        let retracting = random.random();
        let records = if retracting { changelog(random, 1) } else { inserts(random) };
        let groups = by_key(&final_table(&records));

        let outcome = task(aggregates::unordered(retracting)).run(&records, random);
        outcome.assert_table(groups.values().map(|group| aggregates::results(group)));
        assert_eq!(outcome.keys_left, groups.len() as u64);
    });
}

#[test]
fn an_update_is_an_old_row_and_then_a_different_one_of_the_same_key() {
    for_each_seed(|random| {
        let outcome = task(aggregates::unordered(true)).run(&changelog(random, 1), random);
        for (old, new) in outcome.changes.iter().zip(outcome.changes.iter().skip(1)) {
            assert_eq!(old.kind == RowKind::UpdateBefore, new.kind == RowKind::UpdateAfter);
            if old.kind == RowKind::UpdateBefore {
                assert_eq!(old.cells[KEY], new.cells[KEY]);
                assert_ne!(old.cells, new.cells);
            }
        }
    });
}

#[test]
fn first_last_and_collected_values_keep_the_order_of_arrival() {
    for_each_seed(|random| {
        let ordered = ["FIRST_VALUE", "LAST_VALUE", "ARRAY_AGG"].map(aggregates::named);
        let records = inserts(random);
        let expected = by_key(&records).into_iter().map(|(key, group)| {
            let results = ordered.iter().map(|aggregate| aggregates::result(aggregate, &group));
            std::iter::once(Value::from(key)).chain(results).collect()
        });

        let aggregation =
            Aggregation { aggregates: ordered.to_vec(), ..aggregates::unordered(random.random()) };
        task(aggregation).run(&records, random).assert_table(expected);
    });
}

/// The key, whether the time is after 1970, and the value as a `DOUBLE`.
fn with_flag_and_float() -> impl Transform {
    let column = |at| Expr::column(at, Type::BigInt);
    let flag = Comparison::Greater.of(column(TIME), Expr::literal(0, Type::BigInt)).unwrap();
    Project { columns: vec![column(KEY), flag, column(VALUE).cast(&Type::Double).unwrap()] }.prepared()
}

#[test]
fn a_filtered_sum_of_floats_follows_retractions() {
    for_each_seed(|random| {
        let distinct = random.random();
        let sum = Aggregate { distinct, ..aggregates::named("SUM") };
        let records = changelog(random, 1);
        let expected = by_key(&final_table(&records)).into_iter().map(|(key, mut group)| {
            group.retain(|record| record.time > 0);
            vec![key.into(), aggregates::result(&sum, &group).integer().map(|sum| sum as f64).into()]
        });

        let of_floats = Aggregate {
            argument: Some((2, Type::Double)),
            filter: Some(1),
            result: Type::Double,
            ..sum.clone()
        };
        let aggregation = Aggregation { aggregates: vec![of_floats], ..aggregates::unordered(true) };
        task(aggregation).after(with_flag_and_float()).run(&records, random).assert_table(expected);
    });
}
