use std::collections::BTreeMap;

use isobar_mining::itemsets::{Error, Monitor, Report, Root};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{assert_refused, restored};

type Basket = Vec<String>;

/// A few habits that change along the stream, among items of very different popularity.
fn baskets(count: usize, random: &mut StdRng) -> Vec<Basket> {
    let basket = |at: usize| {
        let habit = random.random_range(0..3) + 4 * at / count;
        let mut items: Vec<_> = (habit..habit + 3).filter(|_| random.random_bool(0.6)).collect();
        items
            .extend((0..random.random_range(0..4)).map(|_| (random.random::<f64>().powi(2) * 40.0) as usize));
        items.iter().map(|item| format!("é {item}")).collect()
    };
    (0..count).map(basket).collect()
}

fn count_every_subset(baskets: &[Basket]) -> BTreeMap<Basket, u64> {
    let mut counts = BTreeMap::new();
    for mut basket in baskets.iter().cloned() {
        basket.sort();
        basket.dedup();
        for mask in 1..1 << basket.len() {
            let subset = basket.iter().enumerate().filter(|(at, _)| mask >> at & 1 == 1);
            *counts.entry(subset.map(|(_, item)| item.clone()).collect()).or_default() += 1;
        }
    }
    counts
}

fn mine(baskets: &[Basket], mut monitor: Monitor, mut root: Root) -> Result<Report, Error> {
    for basket in baskets {
        if let Some(synopsis) = monitor.insert(basket.iter().map(String::as_str)) {
            root.absorb(synopsis)?;
        }
    }
    root.absorb(monitor.flush())?;
    root.report()
}

#[track_caller]
fn assert_within_bounds(report: &Report, baskets: &[Basket], support: f64, tolerance: f64) {
    let truth = count_every_subset(baskets);
    let total = baskets.len() as f64;
    assert_eq!(report.transactions, baskets.len() as u64);
    assert!(report.error as f64 <= tolerance * total);
    for found in &report.itemsets {
        assert!((found.count..=found.at_most).contains(&truth[&found.items]), "{found:?}");
        assert!(found.at_most - found.count <= report.error, "{found:?}");
        assert!(found.count as f64 >= (support - tolerance) * total, "{found:?}");
    }
    for (items, _) in truth.iter().filter(|(_, count)| **count as f64 >= support * total) {
        assert!(report.itemsets.iter().any(|found| found.items == *items), "missed {items:?}");
    }
}

#[test]
fn nothing_is_missed_whatever_the_monitors_tolerances_flushes_and_restarts() {
    for seed in 0..12 {
        let mut random = StdRng::seed_from_u64(seed);
        let baskets = baskets(random.random_range(1_500..3_000), &mut random);
        let mut monitors = vec![Monitor::new(0.03).unwrap().with_batch(0); random.random_range(1..5)];
        let mut root = Root::new(0.04, 0.03).unwrap();
        for basket in &baskets {
            let chosen = random.random_range(0..monitors.len());
            let monitor = &mut monitors[chosen];
            let synopsis = monitor.insert(basket.iter().map(String::as_str));
            if let Some(synopsis) = synopsis {
                root.absorb(restored(&synopsis)).unwrap();
            }
            match random.random_range(0..400) {
                0..4 => monitor.set_tolerance(random.random_range(0.01..0.03)).unwrap(),
                4 => root.absorb(monitor.flush()).unwrap(),
                5 => (*monitor, root) = (restored(monitor), restored(&root)),
                _ => {}
            }
        }
        for monitor in &mut monitors {
            root.absorb(monitor.flush()).unwrap();
        }
        let report = root.report().unwrap();
        assert!(report.error > 0);
        assert_within_bounds(&report, &baskets, 0.04, 0.03);
        assert_eq!(restored(&root).report().unwrap(), report);
    }
}

#[test]
fn a_root_that_is_short_of_room_forgets_within_its_tolerance() {
    let baskets = baskets(6_000, &mut StdRng::seed_from_u64(1));
    let run = |root| mine(&baskets, Monitor::new(0.005).unwrap().with_batch(0), root).unwrap();
    let root = Root::new(0.08, 0.05).unwrap();
    let roomy = run(root.clone());
    let cramped = run(root.with_limit(40));
    assert!(cramped.error > roomy.error);
    assert_within_bounds(&roomy, &baskets, 0.08, 0.005);
    assert_within_bounds(&cramped, &baskets, 0.08, 0.05);
}

#[test]
fn a_short_input_gets_the_exact_answer() {
    let baskets = baskets(100, &mut StdRng::seed_from_u64(2));
    let report = mine(&baskets, Monitor::new(0.001).unwrap(), Root::new(0.07, 0.001).unwrap()).unwrap();
    let mut expected = count_every_subset(&baskets);
    expected.retain(|_, count| *count >= 7);
    assert!(expected.values().any(|count| *count == 7));
    assert_eq!(
        report.itemsets.into_iter().map(|found| (found.items, found.count)).collect::<BTreeMap<_, _>>(),
        expected
    );
}

#[test]
fn no_input_has_no_itemsets() {
    let report = mine(&[], Monitor::new(0.001).unwrap(), Root::new(1.0, 0.001).unwrap());
    assert_eq!(report, Ok(Report { transactions: 0, error: 0, itemsets: vec![] }));
}

#[test]
fn a_lower_tolerance_makes_a_larger_synopsis() {
    let baskets = baskets(5_000, &mut StdRng::seed_from_u64(3));
    let [fine, coarse] = [0.001, 0.04].map(|tolerance| {
        let mut monitor = Monitor::new(tolerance).unwrap().with_batch(5_000);
        let synopsis = baskets.iter().find_map(|basket| monitor.insert(basket.iter().map(String::as_str)));
        postcard::to_stdvec(&synopsis.unwrap()).unwrap().len()
    });
    assert!(fine > 5 * coarse, "{fine} bytes against {coarse}");
}

#[test]
fn long_transactions_are_mined_if_the_answer_is_small_and_refused_if_not() {
    let long: Basket = (0..200).map(|item| item.to_string()).collect();
    let basket = |at| if at % 5 == 0 { long.clone() } else { vec!["tea".into(), "milk".into()] };
    let baskets: Vec<_> = (0..1_200).map(basket).collect();
    let run = |support| {
        let root = Root::new(support, 0.01).unwrap().with_limit(5_000);
        mine(&baskets, Monitor::new(0.01).unwrap().with_batch(0), root)
    };
    let counts: Vec<_> = run(0.5).unwrap().itemsets.iter().map(|found| found.count).collect();
    assert_eq!(counts, [960; 3]);
    assert_refused(run(0.1), "more than 5000 itemsets are frequent; raise the support");
}

#[test]
fn bad_settings_are_refused_with_their_cause() {
    for bad in [0.0, -0.1, 1.5, f64::NAN] {
        assert_refused(Root::new(bad, 0.001), "the support must be above 0 and at most 1");
        assert_refused(Monitor::new(bad), "the tolerance must be above 0 and below 1");
        assert_refused(Monitor::new(0.1).unwrap().set_tolerance(bad), "the tolerance must be");
    }
    assert_refused(Root::new(0.001, 0.0045), "must be below the support 0.001");
    assert_refused(
        Root::new(0.1, 0.01).unwrap().absorb(Monitor::new(0.02).unwrap().flush()),
        "above the root's",
    );
}
