//! A schedule for each rule of the migration protocol, which goes wrong without that rule.

use isobar_coordination::Order;
use isobar_dataflow::{Grouping, Watermark};

use super::harness::{A, B, Harness, NEW, OLD, SINK, key_of};
use crate::simulation::placement;

/// A key that stays on the old task, one that moves to the new one, and a harness on which the moving
/// key has one row in the open window that ends at 10.
fn with_open_window() -> (i64, i64, Harness) {
    let staying = key_of(0);
    let moving = key_of(1);
    let mut harness = Harness::new();
    harness.send(A, moving, 1);
    harness.send(B, staying, 1);
    harness.settle();
    (staying, moving, harness)
}

#[test]
fn prepare_no_marker_is_sent_until_every_receiver_is_ready() {
    let (_, moving, mut harness) = with_open_window();
    harness.begin(|before| before.rescaled(&placement(2)));
    harness.settle_without(&[SINK]);
    assert_eq!(harness.measure(OLD).1.state.keys, 2);
    harness.run(SINK);
    harness.finish();
    assert_eq!(harness.windows(moving), [(10, 1)]);
}

#[test]
fn prepare_a_new_channel_holds_the_watermark_before_it_has_carried_anything() {
    let (staying, moving, mut harness) = with_open_window();
    harness.mark(2);
    harness.send(A, staying, 15);
    harness.send(B, staying, 15);
    harness.settle_without(&[NEW]);
    assert_eq!((harness.watermark(OLD), harness.watermark(SINK)), (Watermark(15), Watermark(1)));
    harness.finish();
    assert_eq!(harness.windows(moving), [(10, 1)]);
}

#[test]
fn prepare_a_new_channel_does_not_lower_the_watermark() {
    let (.., mut harness) = with_open_window();
    harness.prepare(2);
    assert_eq!(harness.watermark(SINK), Watermark(1));
}

#[test]
fn mark_a_backpressured_task_sends_its_markers_without_credit() {
    let (_, moving, mut harness) = with_open_window();
    for _ in 0..50 {
        harness.send(A, moving, 2);
    }
    harness.prepare(2);
    let spout = harness.simulation.worker().tasks[&A].task.clone();
    assert!(!spout.lock().context.output.has_credit());

    spout.lock().turn();
    harness.settle_without(&[A]);
    assert!(!harness.in_step());
    harness.finish();
    assert_eq!(harness.windows(moving), [(10, 51)]);
}

#[test]
fn mark_rows_that_wait_in_the_sender_leave_before_its_marker() {
    let moving = key_of(1);
    let mut harness = Harness::with(Grouping::Fields(vec![0]), 1, 100);
    harness.send(A, moving, 1);
    harness.mark(2);
    harness.finish();
    assert_eq!(harness.windows(moving), [(10, 1)]);
}

#[test]
fn mark_a_new_task_learns_the_watermark_from_its_markers() {
    let (.., mut harness) = with_open_window();
    harness.mark(2);
    harness.settle_without(&[A, B]);
    assert_eq!(harness.watermark(NEW), Watermark(1));
    harness.send(A, key_of(1), 12);
    harness.send(B, key_of(1), 12);
    harness.settle();
    assert_eq!(harness.windows(key_of(1)), [(10, 1)]);
}

#[test]
fn freeze_the_old_owner_fires_no_window_whose_rows_went_to_the_new_one() {
    let (staying, moving, mut harness) = with_open_window();
    harness.prepare(2);
    harness.obey(A);
    harness.send(A, moving, 2);
    harness.send(A, staying, 15);
    harness.send(B, staying, 15);
    harness.read(OLD, A);
    harness.run(SINK);
    harness.read(OLD, B);
    harness.finish();
    assert_eq!(harness.windows(moving), [(10, 2)]);
}

#[test]
fn freeze_the_end_of_input_waits_like_any_other_watermark() {
    let (_, moving, mut harness) = with_open_window();
    harness.prepare(2);
    harness.obey(A);
    harness.send(A, moving, 2);
    harness.end(A);
    harness.end(B);
    harness.run(OLD);
    harness.finish();
    assert_eq!(harness.windows(moving), [(10, 2)]);
}

#[test]
fn hand_over_waits_for_the_marker_on_every_input() {
    let (_, moving, mut harness) = with_open_window();
    harness.send(B, moving, 2);
    harness.mark(2);
    harness.read(OLD, A);
    assert_eq!(harness.measure(OLD).1.state.keys, 2);
    harness.finish();
    assert_eq!(harness.windows(moving), [(10, 2)]);
}

#[test]
fn hand_over_the_fence_follows_output_that_was_waiting() {
    let moving = key_of(1);
    let mut harness = Harness::with(Grouping::Fields(vec![0]), 1, 100);
    harness.send(A, moving, 1);
    harness.mark(2);
    harness.send(A, moving, 2);
    harness.end(A);
    harness.end(B);
    harness.settle_without(&[SINK]);
    while harness.totals(moving).len() < 2 && harness.in_step() {
        harness.simulation.simulated.act(SINK, |task| task.work(Some(0)).map(|_| true));
        harness.read(SINK, NEW);
    }
    harness.finish();
    assert_eq!(harness.totals(moving), [1, 2]);
}

#[test]
fn hand_over_tasks_with_no_state_can_swap_their_groups() {
    let mut harness = Harness::with(Grouping::Shuffle, 2, 1);
    harness.begin(|before| before.dealt(|group| 1 - group.index() % 2));
    harness.settle();
    assert!(!harness.in_step());
}

#[test]
fn hand_over_a_retired_task_no_longer_holds_the_watermark() {
    let (_, moving, mut harness) = with_open_window();
    for tasks in [2, 1] {
        harness.mark(tasks);
        harness.settle();
    }
    harness.send(A, moving, 15);
    harness.send(B, moving, 15);
    harness.settle();
    assert_eq!((harness.watermark(SINK), harness.windows(moving)), (Watermark(15), vec![(10, 1)]));
}

#[test]
fn hold_rows_wait_for_their_state_and_are_replayed_in_order() {
    let (_, moving, mut harness) = with_open_window();
    harness.mark(2);
    harness.send(A, moving, 2);
    harness.send(A, moving, 3);
    harness.settle_without(&[OLD]);
    assert_eq!(harness.totals(moving), [1]);
    harness.finish();
    assert_eq!((harness.times(moving), harness.windows(moving)), (vec![1, 2, 3], vec![(10, 3)]));
}

#[test]
fn hold_state_may_arrive_before_any_marker() {
    let (_, moving, mut harness) = with_open_window();
    harness.mark(2);
    harness.send(A, moving, 2);
    harness.run(OLD);
    harness.obey(NEW);
    harness.finish();
    assert_eq!((harness.totals(moving), harness.windows(moving)), (vec![1, 2], vec![(10, 2)]));
}

#[test]
fn hold_the_new_owners_watermark_stays_behind_the_rows_that_it_holds() {
    let (staying, moving, mut harness) = with_open_window();
    harness.mark(2);
    harness.send(A, moving, 2);
    harness.send(A, staying, 15);
    harness.send(B, staying, 15);
    harness.run(NEW);
    assert_eq!(harness.watermark(NEW), Watermark(1));
    harness.finish();
    assert_eq!(harness.windows(moving), [(10, 2)]);
}

#[test]
fn hold_held_rows_keep_their_credit() {
    let (_, moving, mut harness) = with_open_window();
    harness.mark(2);
    harness.measure(A);
    for _ in 0..50 {
        harness.offer(A, moving, 2);
    }
    harness.settle_without(&[OLD]);
    assert_eq!(harness.measure(A).0.rows.rows_out, 2);
}

#[test]
fn hold_rows_of_groups_that_stay_flow_on() {
    let (staying, _, mut harness) = with_open_window();
    harness.mark(2);
    harness.settle();
    harness.mark(1);
    harness.send(A, staying, 2);
    harness.settle_without(&[NEW]);
    assert!(harness.in_step());
    assert_eq!(harness.totals(staying), [1, 2]);
}

#[test]
fn start_the_new_owners_output_does_not_overtake_the_old_owners() {
    let (_, moving, mut harness) = with_open_window();
    harness.send(A, moving, 2);
    harness.mark(2);
    harness.send(A, moving, 3);
    harness.settle_without(&[SINK]);
    harness.read(SINK, NEW);
    harness.finish();
    assert_eq!(harness.totals(moving), [1, 2, 3]);
}

#[test]
fn start_a_window_that_idleness_closed_on_the_old_owner_stays_closed() {
    let (staying, moving, mut harness) = with_open_window();
    harness.pass_time();
    harness.send(A, staying, 15);
    harness.settle();
    assert_eq!(harness.windows(moving), [(10, 1)]);

    harness.send(B, staying, 2);
    harness.mark(2);
    harness.send(B, moving, 3);
    harness.finish();
    assert_eq!(harness.windows(moving), [(10, 1)]);
}

#[test]
fn end_a_step_lasts_until_its_fences_and_starts_are_consumed() {
    for unread in [OLD, NEW] {
        let (.., mut harness) = with_open_window();
        harness.mark(2);
        harness.settle_without(&[SINK]);
        harness.read(SINK, if unread == OLD { NEW } else { OLD });
        assert!(harness.in_step());
        harness.read(SINK, unread);
        assert!(!harness.in_step());
    }
}

#[test]
fn end_a_task_that_has_finished_still_takes_part() {
    let (_, moving, mut harness) = with_open_window();
    harness.end(A);
    harness.settle();
    harness.mark(2);
    harness.send(B, moving, 2);
    harness.finish();
    assert_eq!(harness.windows(moving), [(10, 2)]);
}

#[test]
fn fusing_and_splitting_keep_the_order_of_rows_in_the_channel() {
    let key = key_of(0);
    let mut harness = Harness::with(Grouping::Fields(vec![0]), 1, 2);
    for (time, fused) in (1..8).zip([false, false, false, true, true, false, true]) {
        let mut sizing = harness.simulation.worker().job_assignment.sizing.clone();
        sizing.fused[SINK.component.0] = fused;
        harness.simulation.worker().obey(Order::Tune(sizing)).unwrap();
        assert_eq!(harness.simulation.worker().chains().len(), if fused { 3 } else { 4 });
        harness.obey_all();
        harness.send(A, key, time);
        harness.run(OLD);
    }
    harness.finish();
    assert_eq!(harness.totals(key), [1, 2, 3, 4, 5, 6, 7]);
}
