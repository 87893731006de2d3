//! Groupings, backpressure, linger, idleness and halting.

use isobar_coordination::Order;
use isobar_dataflow::{Grouping, Watermark};

use super::harness::{A, B, Harness, NEW, OLD, SINK, key_of};

/// How many of four rows with one key each of two tasks gets.
fn shares(grouping: Grouping) -> [u64; 2] {
    let mut harness = Harness::with(grouping, 2, 1);
    for time in 0..4 {
        harness.send(A, 7, time);
        harness.settle();
    }
    let measurement = harness.simulation.worker().measure();
    [OLD, NEW].map(|id| {
        measurement.tasks.iter().find(|measured| measured.task == id).unwrap().counters.rows.rows_in
    })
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
    let mut harness = Harness::new();
    for time in 0..100 {
        harness.offer(A, 7, time);
    }
    harness.settle_without(&[SINK]);
    let (counters, _) = harness.measure(A);
    assert!(counters.rows.rows_out < 50 && !counters.backpressured.is_zero(), "{counters:?}");
    for _ in 0..5 {
        harness.settle();
    }
    assert_eq!(harness.totals(7), Vec::from_iter(1..=100));
}

#[test]
fn a_batch_that_is_not_full_leaves_when_its_linger_is_up() {
    let mut harness = Harness::with(Grouping::Global, 1, 100);
    harness.send(A, 7, 1);
    harness.settle();
    assert_eq!(harness.totals(7), [0; 0]);
    harness.pass_time();
    harness.settle();
    assert_eq!(harness.totals(7), [1]);
}

#[test]
fn batches_start_small_and_grow_to_their_limit() {
    let mut harness = Harness::with(Grouping::Global, 1, 300);
    let arrive = |time| {
        harness.send(A, 7, time);
        harness.settle();
        harness.measure(OLD).0.rows.rows_in
    };
    let sizes = Vec::from_iter((0..6_000).map(arrive).filter(|rows| *rows > 0));
    assert!(sizes.is_sorted() && (sizes[0], sizes[sizes.len() - 1]) == (256, 300), "{sizes:?}");
}

#[test]
fn a_silent_spout_holds_windows_until_it_is_idle_and_never_lowers_the_watermark() {
    let key = key_of(0);
    let mut harness = Harness::new();
    harness.send(A, key, 1);
    harness.send(A, key, 15);
    harness.settle();
    assert_eq!(harness.windows(key), []);

    harness.pass_time();
    harness.settle();
    assert_eq!(harness.windows(key), [(10, 1)]);

    harness.send(B, key, 2);
    harness.settle();
    let (counters, gauges) = harness.measure(OLD);
    assert_eq!((counters.rows.late_rows, gauges.progress.watermark), (1, Watermark(15)));
}

#[test]
fn a_halt_drains_the_rows_that_were_read_and_fires_no_window() {
    let mut harness = Harness::with(Grouping::Fields(vec![0]), 2, 100);
    harness.send(A, 7, 1);
    harness.simulation.worker().obey(Order::Halt).unwrap();
    harness.offer(A, 7, 2);
    harness.settle();
    assert!(harness.simulation.is_over());
    assert_eq!((harness.totals(7), harness.windows(7)), (vec![1], vec![]));
}
