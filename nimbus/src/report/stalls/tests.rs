use isobar_dataflow::{Component, ComponentTraits, EventTime, Grouping, Input, Operator};
use isobar_protocol::Progress;

use super::*;

const LEFT: usize = 0;
const RIGHT: usize = 1;
const JOIN: usize = 2;
const SINK: usize = 3;

/// Two spouts with watermarks, which meet in a bolt before a sink.
fn topology() -> Topology {
    let component = |name: &str, role, inputs: &[usize]| Component {
        name: name.into(),
        description: Vec::new(),
        identity: None,
        table: None,
        role,
        operator: Operator::new(name, &()),
        transforms: Vec::new(),
        inputs: inputs.iter().map(|from| Input::new(ComponentId(*from), Grouping::Global)).collect(),
        max_executors: 1,
        traits: ComponentTraits::default(),
    };
    let event_time = EventTime {
        column: 0,
        column_name: "ts".into(),
        origin: None,
        delay: Duration::ZERO,
        idle_timeout: None,
        max_ahead: EventTime::MAX_AHEAD,
        alignment: None,
    };
    let spout = |name| component(name, Role::Spout { event_time: Some(event_time.clone()) }, &[]);
    let bolts = [component("join", Role::Bolt, &[LEFT, RIGHT]), component("sink", Role::Sink, &[JOIN])];
    Topology {
        components: [spout("left"), spout("right")].into_iter().chain(bolts).collect(),
        ..Topology::default()
    }
}

/// What is found after each second, in which `measure` says what the tasks did. They are at rest unless it does.
fn play(topology: &Topology, seconds: u64, measure: impl Fn(u64, &mut [TaskMeasurement])) -> Vec<Health> {
    let mut stalls = Stalls::new(topology, Duration::ZERO);
    let at_rest = |component| TaskMeasurement {
        task: TaskId { component: ComponentId(component), index: 0 },
        counters: Default::default(),
        gauges: Default::default(),
        loads: None,
        trouble: None,
        slowest_partition: None,
        retired: false,
    };
    let observe = |second| {
        let mut tasks = [LEFT, RIGHT, JOIN, SINK].map(at_rest);
        measure(second, &mut tasks);
        stalls.observe(&tasks, topology, Duration::from_secs(second));
        stalls.finding(Duration::from_secs(second)).unwrap_or_default()
    };
    (0..seconds).map(observe).collect()
}

/// A live spout that has a row at every `step` seconds until `end`, dated when it comes.
fn flow(spout: &mut TaskMeasurement, second: u64, step: u64, end: u64) {
    spout.counters.rows.rows_in = u64::from(second.is_multiple_of(step) && second <= end);
    spout.counters.starved = Duration::from_millis(900);
    spout.gauges.progress = Progress::active(Watermark((second.min(end) / step * step) as i64));
}

fn first_stall(found: &[Health]) -> Option<(usize, &str, &str)> {
    let (second, health) = found.iter().enumerate().find(|(_, health)| health.verdict == Verdict::Stalled)?;
    Some((second, health.component.as_deref()?, health.cause.as_deref()?))
}

#[test]
fn a_silent_source_stalls_a_job_only_while_others_flow_and_its_watermark_is_used() {
    let measure = |second, tasks: &mut [TaskMeasurement]| {
        flow(&mut tasks[LEFT], second, 1, 100);
        flow(&mut tasks[RIGHT], second, 1, 10);
    };
    let mut topology = topology();
    let found = play(&topology, 200, measure);
    let (second, component, cause) = first_stall(&found).unwrap();
    assert_eq!((second, component), (71, "right"));
    assert!(cause.starts_with("right has been silent since 1970-01-01 00:00:10 UTC"), "{cause}");
    assert_eq!(
        found[199],
        Verdict::Ok.because(None, "No rows have come since 1970-01-01 00:01:40 UTC.".into())
    );

    topology.components[RIGHT].traits.is_watermark_unused = true;
    assert_eq!(first_stall(&play(&topology, 200, measure)), None);
}

#[test]
fn a_silent_partition_is_named_though_its_task_has_rows() {
    let found = play(&topology(), 100, |second, tasks| {
        flow(&mut tasks[LEFT], second, 1, u64::MAX);
        flow(&mut tasks[RIGHT], second, 1, u64::MAX);
        tasks[RIGHT].gauges.progress.watermark = Watermark(0);
        tasks[RIGHT].slowest_partition = Some(("orders/2".into(), second.min(5) as i64));
    });
    let cause = found[99].cause.as_deref().unwrap();
    assert!(
        cause.starts_with("The partition orders/2 of right has been silent since 1970-01-01 00:00:05"),
        "{cause}"
    );
}

#[test]
fn rare_rows_and_input_that_stops_are_no_stall() {
    for (step, right_end) in [(150, u64::MAX), (1, 300)] {
        let found = play(&topology(), 600, |second, tasks| {
            flow(&mut tasks[LEFT], second, step, right_end.saturating_add(5));
            flow(&mut tasks[RIGHT], second, step, right_end);
        });
        assert_eq!(first_stall(&found), None);
    }
}

#[test]
fn the_task_where_the_backpressure_ends_is_named() {
    let found = play(&topology(), 100, |_, tasks| {
        tasks[LEFT].gauges.backlog_rows = Some(9);
        tasks[LEFT].counters.backpressured = Duration::from_secs(1);
        tasks[JOIN].gauges.queued_rows = 9;
    });
    assert_eq!(first_stall(&found).map(|(second, component, _)| (second, component)), Some((60, "join")));
}

#[test]
fn a_turn_that_never_ends_is_a_stall_while_a_wait_for_another_input_is_none() {
    let with_sink_turn = |turn: fn(u64) -> u64| {
        play(&topology(), 100, move |second, tasks| {
            flow(&mut tasks[LEFT], second, 1, u64::MAX);
            flow(&mut tasks[RIGHT], second, 1, u64::MAX);
            tasks[JOIN].gauges.queued_rows = 9;
            tasks[SINK].gauges.turn = Duration::from_secs(turn(second));
        })
    };
    assert_eq!(first_stall(&with_sink_turn(|_| 0)), None);
    assert_eq!(
        first_stall(&with_sink_turn(|second| second)).map(|(_, component, _)| component),
        Some("sink")
    );
}
