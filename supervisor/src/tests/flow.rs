//! Groupings, backpressure, linger, idleness and halting.

use isobar_coordination::Order;
use isobar_dataflow::{Grouping, Watermark};

use super::bench::{A, B, Bench, NEW, OLD, SINK, key_of};

/// How many of four rows with one key each of two tasks gets.
fn shares(grouping: Grouping) -> [u64; 2] {
    let mut bench = Bench::with(grouping, 2, 1);
    for time in 0..4 {
        bench.send(A, 7, time);
        bench.settle();
    }
    let measurement = bench.simulation.worker().measure();
    [OLD, NEW].map(|id| measurement.tasks.iter().find(|it| it.task == id).unwrap().counters.rows.rows_in)
}

#[test]
fn each_grouping_picks_its_tasks() {
    assert_eq!(shares(Grouping::Shuffle), [2, 2]);
    assert_eq!(shares(Grouping::All), [4, 4]);
    assert_eq!(shares(Grouping::Global), [4, 0]);
    assert!(matches!(shares(Grouping::Fields(vec![0])), [4, 0] | [0, 4]));
}

#[test]
fn a_stalled_sink_stops_the_spout_and_loses_nothing() {
    let mut bench = Bench::new();
    (0..100).for_each(|time| bench.offer(A, 7, time));
    bench.settle_without(&[SINK]);
    let (counters, _) = bench.measure(A);
    assert!(counters.rows.rows_out < 50 && !counters.backpressured.is_zero(), "{counters:?}");
    (0..5).for_each(|_| bench.settle());
    assert_eq!(bench.totals(7), Vec::from_iter(1..=100));
}

#[test]
fn a_batch_that_is_not_full_leaves_when_its_linger_is_up() {
    let mut bench = Bench::with(Grouping::Global, 1, 100);
    bench.send(A, 7, 1);
    bench.settle();
    assert_eq!(bench.totals(7), [0; 0]);
    bench.pass_time();
    bench.settle();
    assert_eq!(bench.totals(7), [1]);
}

#[test]
fn batches_start_small_and_grow_to_their_limit() {
    let mut bench = Bench::with(Grouping::Global, 1, 300);
    let arrive = |time| {
        bench.send(A, 7, time);
        bench.settle();
        bench.measure(OLD).0.rows.rows_in
    };
    let sizes = Vec::from_iter((0..6_000).map(arrive).filter(|rows| *rows > 0));
    assert!(sizes.is_sorted() && (sizes[0], sizes[sizes.len() - 1]) == (256, 300), "{sizes:?}");
}

#[test]
fn a_silent_spout_holds_windows_until_it_is_idle_and_never_lowers_the_watermark() {
    let (key, mut bench) = (key_of(0), Bench::new());
    bench.send(A, key, 1);
    bench.send(A, key, 15);
    bench.settle();
    assert_eq!(bench.windows(key), []);

    bench.pass_time();
    bench.settle();
    assert_eq!(bench.windows(key), [(10, 1)]);

    bench.send(B, key, 2);
    bench.settle();
    let (counters, gauges) = bench.measure(OLD);
    assert_eq!((counters.rows.late_rows, gauges.progress.watermark), (1, Watermark(15)));
}

#[test]
fn a_halt_drains_the_rows_that_were_read_and_fires_no_window() {
    let mut bench = Bench::with(Grouping::Fields(vec![0]), 2, 100);
    bench.send(A, 7, 1);
    bench.simulation.worker().obey(Order::Halt).unwrap();
    bench.offer(A, 7, 2);
    bench.settle();
    assert!(bench.simulation.is_over());
    assert_eq!((bench.totals(7), bench.windows(7)), (vec![1], vec![]));
}
