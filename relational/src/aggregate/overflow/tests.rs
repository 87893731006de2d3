//! Accumulators that have overflowed, against the same ones in memory.

use isobar_operator_state::Runs;
use isobar_types::{Type, Value};
use rand::prelude::*;

use crate::aggregate::Accumulator;
use crate::testing::{aggregates, for_each_seed};
use crate::{Aggregate, AggregateFunction};

fn distinct(name: &str) -> Aggregate {
    Aggregate { distinct: true, ..aggregates::named(name) }
}

fn percentile(share: f64) -> Aggregate {
    let function = AggregateFunction::Percentile { share };
    Aggregate {
        function,
        argument: Some((0, Type::Double)),
        result: Type::Double,
        ..aggregates::named("MIN")
    }
}

fn random_value(aggregate: &Aggregate, random: &mut SmallRng) -> Value<'static> {
    let number: i64 = random.random_range(-400..400);
    if aggregate.result == Type::Double { (number as f64 / 4.0).into() } else { number.into() }
}

#[test]
fn results_follow_values_that_come_and_go() {
    for_each_seed(|random| {
        let mut choices = ["MIN", "MAX", "FIRST_VALUE", "LAST_VALUE"].map(aggregates::named).to_vec();
        choices.extend([distinct("COUNT"), distinct("SUM"), percentile(random.random()), percentile(1.0)]);
        let aggregate = choices.choose(random).unwrap();
        let runs = &mut Runs::default();
        let mut plain = Accumulator::new(aggregate, true);
        let mut listed = plain.clone();
        let overflows_at = random.random_range(0..500);
        for step in 0..2500 {
            if step == overflows_at {
                listed.overflow(aggregate, runs);
            }
            if step == 700 {
                listed = listed.converted(aggregate, aggregate.argument_type(), runs);
            }
            let value = random_value(aggregate, random);
            let weight = if random.random_bool(if step < 700 { 0.9 } else { 0.02 }) { 1 } else { -1 };
            for accumulator in [&mut plain, &mut listed] {
                accumulator.add_with_runs(aggregate, value.clone(), weight, runs);
            }
            assert_eq!(listed.result(aggregate), plain.result(aggregate), "{aggregate:?} at {step}");
        }
        assert!(matches!(listed, Accumulator::Overflow(_)));
    });
}

#[test]
fn either_side_of_a_merge_may_have_overflowed() {
    for_each_seed(|random| {
        let choices = [distinct("COUNT"), distinct("AVG"), percentile(random.random())];
        let aggregate = choices.choose(random).unwrap();
        let runs = &mut Runs::default();
        let mut whole = Accumulator::new(aggregate, false);
        let mut merged = whole.clone();
        for _ in 0..3 {
            let mut part = Accumulator::new(aggregate, false);
            for _ in 0..random.random_range(0..500) {
                let value = random_value(aggregate, random);
                whole.add_with_runs(aggregate, value.clone(), 1, runs);
                part.add_with_runs(aggregate, value, 1, runs);
            }
            if random.random() {
                part.overflow(aggregate, runs);
            }
            merged.merge(aggregate, &part, runs);
            part.release(runs);
            assert_eq!(merged.result(aggregate), whole.result(aggregate));
        }
    });
}
