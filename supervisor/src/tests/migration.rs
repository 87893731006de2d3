//! A schedule for each rule of the migration protocol, which goes wrong without that rule.

use isobar_coordination::Order;
use isobar_dataflow::{Grouping, Watermark};

use super::bench::{A, B, Bench, NEW, OLD, SINK, key_of};
use crate::simulation::seats;

/// A key that stays on the old task, one that moves to the new one, and a bench on which the moving
/// key has one row in the open window that ends at 10.
fn with_open_window() -> (i64, i64, Bench) {
    let (staying, moving, mut bench) = (key_of(0), key_of(1), Bench::new());
    bench.send(A, moving, 1);
    bench.send(B, staying, 1);
    bench.settle();
    (staying, moving, bench)
}

#[test]
fn prepare_no_marker_is_sent_until_every_receiver_is_ready() {
    let (_, moving, mut bench) = with_open_window();
    bench.begin(|before| before.reseated(&seats(2)));
    bench.settle_without(&[SINK]);
    assert_eq!(bench.measure(OLD).1.state.keys, 2);
    bench.run(SINK);
    bench.finish();
    assert_eq!(bench.windows(moving), [(10, 1)]);
}

#[test]
fn prepare_a_new_channel_holds_the_watermark_before_it_has_carried_anything() {
    let (staying, moving, mut bench) = with_open_window();
    bench.mark(2);
    bench.send(A, staying, 15);
    bench.send(B, staying, 15);
    bench.settle_without(&[NEW]);
    assert_eq!((bench.watermark(OLD), bench.watermark(SINK)), (Watermark(15), Watermark(1)));
    bench.finish();
    assert_eq!(bench.windows(moving), [(10, 1)]);
}

#[test]
fn prepare_a_new_channel_does_not_lower_the_watermark() {
    let (.., mut bench) = with_open_window();
    bench.prepare(2);
    assert_eq!(bench.watermark(SINK), Watermark(1));
}

#[test]
fn mark_a_backpressured_task_sends_its_markers_without_credit() {
    let (_, moving, mut bench) = with_open_window();
    (0..50).for_each(|_| bench.send(A, moving, 2));
    bench.prepare(2);
    let spout = bench.simulation.worker().tasks[&A].task.clone();
    assert!(!spout.lock().context.output.has_credit());

    spout.lock().turn();
    bench.settle_without(&[A]);
    assert!(!bench.in_step());
    bench.finish();
    assert_eq!(bench.windows(moving), [(10, 51)]);
}

#[test]
fn mark_rows_that_wait_in_the_sender_leave_before_its_marker() {
    let (moving, mut bench) = (key_of(1), Bench::with(Grouping::Fields(vec![0]), 1, 100));
    bench.send(A, moving, 1);
    bench.mark(2);
    bench.finish();
    assert_eq!(bench.windows(moving), [(10, 1)]);
}

#[test]
fn mark_a_new_task_learns_the_watermark_from_its_markers() {
    let (.., mut bench) = with_open_window();
    bench.mark(2);
    bench.settle_without(&[A, B]);
    assert_eq!(bench.watermark(NEW), Watermark(1));
    bench.send(A, key_of(1), 12);
    bench.send(B, key_of(1), 12);
    bench.settle();
    assert_eq!(bench.windows(key_of(1)), [(10, 1)]);
}

#[test]
fn freeze_the_old_owner_fires_no_window_whose_rows_went_to_the_new_one() {
    let (staying, moving, mut bench) = with_open_window();
    bench.prepare(2);
    bench.obey(A);
    bench.send(A, moving, 2);
    bench.send(A, staying, 15);
    bench.send(B, staying, 15);
    bench.read(OLD, A);
    bench.run(SINK);
    bench.read(OLD, B);
    bench.finish();
    assert_eq!(bench.windows(moving), [(10, 2)]);
}

#[test]
fn freeze_the_end_of_input_waits_like_any_other_watermark() {
    let (_, moving, mut bench) = with_open_window();
    bench.prepare(2);
    bench.obey(A);
    bench.send(A, moving, 2);
    bench.end(A);
    bench.end(B);
    bench.run(OLD);
    bench.finish();
    assert_eq!(bench.windows(moving), [(10, 2)]);
}

#[test]
fn hand_over_waits_for_the_marker_on_every_input() {
    let (_, moving, mut bench) = with_open_window();
    bench.send(B, moving, 2);
    bench.mark(2);
    bench.read(OLD, A);
    assert_eq!(bench.measure(OLD).1.state.keys, 2);
    bench.finish();
    assert_eq!(bench.windows(moving), [(10, 2)]);
}

#[test]
fn hand_over_the_fence_follows_output_that_was_waiting() {
    let (moving, mut bench) = (key_of(1), Bench::with(Grouping::Fields(vec![0]), 1, 100));
    bench.send(A, moving, 1);
    bench.mark(2);
    bench.send(A, moving, 2);
    bench.end(A);
    bench.end(B);
    bench.settle_without(&[SINK]);
    while bench.totals(moving).len() < 2 && bench.in_step() {
        bench.simulation.only.act(SINK, |task| task.work(Some(0)).map(|_| true));
        bench.read(SINK, NEW);
    }
    bench.finish();
    assert_eq!(bench.totals(moving), [1, 2]);
}

#[test]
fn hand_over_tasks_with_no_state_can_swap_their_groups() {
    let mut bench = Bench::with(Grouping::Shuffle, 2, 1);
    bench.begin(|before| before.dealt(|group| 1 - group.index() % 2));
    bench.settle();
    assert!(!bench.in_step());
}

#[test]
fn hand_over_a_retired_task_no_longer_holds_the_watermark() {
    let (_, moving, mut bench) = with_open_window();
    for tasks in [2, 1] {
        bench.mark(tasks);
        bench.settle();
    }
    bench.send(A, moving, 15);
    bench.send(B, moving, 15);
    bench.settle();
    assert_eq!((bench.watermark(SINK), bench.windows(moving)), (Watermark(15), vec![(10, 1)]));
}

#[test]
fn hold_rows_wait_for_their_state_and_are_replayed_in_order() {
    let (_, moving, mut bench) = with_open_window();
    bench.mark(2);
    bench.send(A, moving, 2);
    bench.send(A, moving, 3);
    bench.settle_without(&[OLD]);
    assert_eq!(bench.totals(moving), [1]);
    bench.finish();
    assert_eq!((bench.times(moving), bench.windows(moving)), (vec![1, 2, 3], vec![(10, 3)]));
}

#[test]
fn hold_state_may_arrive_before_any_marker() {
    let (_, moving, mut bench) = with_open_window();
    bench.mark(2);
    bench.send(A, moving, 2);
    bench.run(OLD);
    bench.obey(NEW);
    bench.finish();
    assert_eq!((bench.totals(moving), bench.windows(moving)), (vec![1, 2], vec![(10, 2)]));
}

#[test]
fn hold_the_new_owners_watermark_stays_behind_the_rows_that_it_holds() {
    let (staying, moving, mut bench) = with_open_window();
    bench.mark(2);
    bench.send(A, moving, 2);
    bench.send(A, staying, 15);
    bench.send(B, staying, 15);
    bench.run(NEW);
    assert_eq!(bench.watermark(NEW), Watermark(1));
    bench.finish();
    assert_eq!(bench.windows(moving), [(10, 2)]);
}

#[test]
fn hold_held_rows_keep_their_credit() {
    let (_, moving, mut bench) = with_open_window();
    bench.mark(2);
    bench.measure(A);
    (0..50).for_each(|_| bench.offer(A, moving, 2));
    bench.settle_without(&[OLD]);
    assert_eq!(bench.measure(A).0.rows.rows_out, 2);
}

#[test]
fn hold_rows_of_groups_that_stay_flow_on() {
    let (staying, _, mut bench) = with_open_window();
    bench.mark(2);
    bench.settle();
    bench.mark(1);
    bench.send(A, staying, 2);
    bench.settle_without(&[NEW]);
    assert!(bench.in_step());
    assert_eq!(bench.totals(staying), [1, 2]);
}

#[test]
fn start_the_new_owners_output_does_not_overtake_the_old_owners() {
    let (_, moving, mut bench) = with_open_window();
    bench.send(A, moving, 2);
    bench.mark(2);
    bench.send(A, moving, 3);
    bench.settle_without(&[SINK]);
    bench.read(SINK, NEW);
    bench.finish();
    assert_eq!(bench.totals(moving), [1, 2, 3]);
}

#[test]
fn start_a_window_that_idleness_closed_on_the_old_owner_stays_closed() {
    let (staying, moving, mut bench) = with_open_window();
    bench.pass_time();
    bench.send(A, staying, 15);
    bench.settle();
    assert_eq!(bench.windows(moving), [(10, 1)]);

    bench.send(B, staying, 2);
    bench.mark(2);
    bench.send(B, moving, 3);
    bench.finish();
    assert_eq!(bench.windows(moving), [(10, 1)]);
}

#[test]
fn end_a_step_lasts_until_its_fences_and_starts_are_consumed() {
    for unread in [OLD, NEW] {
        let (.., mut bench) = with_open_window();
        bench.mark(2);
        bench.settle_without(&[SINK]);
        bench.read(SINK, if unread == OLD { NEW } else { OLD });
        assert!(bench.in_step());
        bench.read(SINK, unread);
        assert!(!bench.in_step());
    }
}

#[test]
fn end_a_task_that_has_finished_still_takes_part() {
    let (_, moving, mut bench) = with_open_window();
    bench.end(A);
    bench.settle();
    bench.mark(2);
    bench.send(B, moving, 2);
    bench.finish();
    assert_eq!(bench.windows(moving), [(10, 2)]);
}

#[test]
fn fusing_and_splitting_keep_the_order_of_rows_in_the_channel() {
    let (key, mut bench) = (key_of(0), Bench::with(Grouping::Fields(vec![0]), 1, 2));
    for (time, fused) in (1..8).zip([false, false, false, true, true, false, true]) {
        let mut sizing = bench.simulation.worker().job_assignment.sizing.clone();
        sizing.fused[SINK.component.0] = fused;
        bench.simulation.worker().obey(Order::Tune(sizing)).unwrap();
        assert_eq!(bench.simulation.worker().chains().len(), if fused { 3 } else { 4 });
        bench.obey_all();
        bench.send(A, key, time);
        bench.run(OLD);
    }
    bench.finish();
    assert_eq!(bench.totals(key), [1, 2, 3, 4, 5, 6, 7]);
}
