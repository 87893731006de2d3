//! The Rust API on a real worker, while a seed cuts its batches, delays its channels and rescales it.

#![cfg(test)]

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use isobar_connectors::Catalog;
use isobar_dataflow::Registry;
use isobar_supervisor::simulation::Simulation;
use isobar_topologies::api::*;
use isobar_topologies::{Builder, Grouping, Library, PlanContext, plan};
use serde::{Deserialize, Serialize};

const ROWS: i64 = 120;
const SECOND: i64 = 1_000_000;
const BY_KEY: Grouping = Grouping::Fields(&["key"]);

thread_local! {
    /// A simulation runs on its test's thread.
    static COLLECTED: RefCell<Vec<[i64; 3]>> = RefCell::default();
}

/// A key, and a time in seconds. Every seventh row is ten seconds behind.
fn input(n: i64) -> (i64, i64) {
    (n * n % 5, if n % 7 == 6 { n - 10 } else { n })
}

/// Defines a component with no properties.
macro_rules! component {
    ($name:ident, $declare:expr) => {
        #[derive(Default, Serialize, Deserialize)]
        struct $name;

        impl Component for $name {
            const CLASS: &str = stringify!($name);

            fn declare(&self, declaration: &mut Declaration) {
                let declare: fn(&mut Declaration) -> &mut Declaration = $declare;
                declare(declaration);
            }
        }
    };
}

const INPUT: [&str; 3] = ["key BIGINT", "time TIMESTAMP(3)", "n BIGINT"];
const OUTPUT: [&str; 3] = ["a BIGINT", "b BIGINT", "c BIGINT"];

component!(Numbers, |declaration| declaration.emits(INPUT).watermark("time", Duration::from_secs(1)));

impl Spout for Numbers {
    type Position = i64;

    fn next(&mut self, n: &mut i64, out: &mut Output) -> Result<Next> {
        out.emit((input(*n).0, Time(input(*n).1 * SECOND), *n));
        *n += 1;
        Ok(if *n == ROWS { Next::Ended } else { Next::More })
    }
}

component!(Collect, |declaration| declaration.reads(OUTPUT));

impl Bolt for Collect {
    type State = ();

    fn process(&mut self, row: Row, _: &mut Context<()>) -> Result {
        let values = [row.get("a")?, row.get("b")?, row.get("c")?];
        COLLECTED.with_borrow_mut(|rows| rows.push(values));
        Ok(())
    }
}

/// The sorted output of the bolt `last`, which is the same for every seed, and the count of late rows.
fn run(build: impl Fn(&mut Builder)) -> std::result::Result<(Vec<[i64; 3]>, u64), String> {
    let outcomes: Vec<_> = (0..12).map(|seed| run_once(seed, &build)).collect();
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "{outcomes:?}");
    outcomes[0].clone()
}

fn run_once(seed: u64, build: &impl Fn(&mut Builder)) -> std::result::Result<(Vec<[i64; 3]>, u64), String> {
    let mut library = Library::default();
    let mut registry = Registry::default();
    let flux = Builder::write(&mut library, |topology| {
        topology.spout("numbers", Numbers);
        build(topology);
        topology.bolt("collect", Collect).input("last", Grouping::Global);
    });
    let context = PlanContext {
        library: &library,
        connectors: &Catalog::default(),
        sandbox: None,
        overrides: &BTreeMap::new(),
    };
    let topology = plan(&flux, &context).map_err(|error| error.to_string())?.topology;
    library.register(&mut registry, None);
    let summary = Simulation::run(topology, Arc::new(registry), seed);
    let mut rows = COLLECTED.take();
    rows.sort_unstable();
    summary.map(|summary| (rows, summary.counters.rows.late_rows)).map_err(|error| error.to_string())
}

fn folded(rows: impl Iterator<Item = ([i64; 2], i64)>) -> Vec<[i64; 3]> {
    let mut sums = BTreeMap::<_, i64>::new();
    for (key, n) in rows {
        *sums.entry(key).or_default() += n;
    }
    sums.into_iter().map(|([a, b], sum)| [a, b, sum]).collect()
}

#[derive(Serialize, Deserialize)]
enum Sum {
    Seconds(u64, u64),
    Rows(u32, u32),
    Clock,
}

impl Component for Sum {
    const CLASS: &str = "Sum";

    fn declare(&self, declaration: &mut Declaration) {
        declaration.emits(OUTPUT);
    }
}

impl WindowedBolt for Sum {
    type Accumulator = i64;

    fn windowing(&self) -> Windowing {
        let seconds = Duration::from_secs;
        match *self {
            Self::Seconds(length, slide) => {
                Windowing::EventTime { field: "time".into(), length: seconds(length), slide: seconds(slide) }
            }
            Self::Rows(length, slide) => Windowing::Count { length, slide },
            Self::Clock => Windowing::ProcessingTime { length: seconds(1) / 500, slide: seconds(1) / 500 },
        }
    }

    fn add(&mut self, sum: &mut i64, row: Row) -> Result {
        *sum += row.get::<i64>("n")?;
        Ok(())
    }

    fn close(&mut self, mut window: Window, sum: i64, out: &mut Output) -> Result {
        out.emit((window.key.pop().unwrap_or(Value::Integer(-1)), window.span.end, sum));
        Ok(())
    }
}

component!(Lookup, |declaration| declaration.emits(INPUT));

impl AsyncBolt for Lookup {
    async fn process(&self, row: Row<'_>, out: &mut Output) -> Result {
        let n: i64 = row.get("n")?;
        tokio::time::sleep(Duration::from_millis(n as u64 % 3)).await;
        out.emit((row.get::<i64>("key")?, row.get::<Time>("time")?, n));
        Ok(())
    }

    fn concurrency(&self) -> usize {
        8
    }
}

/// Windows of 6 s every 2 s, and how many rows miss all of theirs.
fn by_event_time() -> (Vec<[i64; 3]>, u64) {
    let open = |n: i64| {
        let (key, time) = input(n);
        let watermark = (0..n).map(|n| input(n).1 - 1).max().unwrap_or(i64::MIN);
        (time + 1..=time + 6)
            .filter(move |end| end % 2 == 0 && *end > watermark)
            .map(move |end| ([key, end * SECOND], n))
    };
    (folded((0..ROWS).flat_map(open)), (0..ROWS).filter(|n| open(*n).count() == 0).count() as u64)
}

#[test]
fn windows_by_event_time_match_a_model_even_behind_async_calls() {
    assert_eq!(
        run(|topology| _ = topology.windowed_bolt("last", Sum::Seconds(6, 2)).input("numbers", BY_KEY)),
        Ok(by_event_time())
    );
    let behind = run(|topology| {
        topology.async_bolt("lookup", Lookup).input("numbers", Grouping::LocalOrShuffle);
        topology.windowed_bolt("last", Sum::Seconds(6, 2)).input("lookup", BY_KEY);
    });
    assert_eq!(behind, Ok(by_event_time()));
}

#[test]
fn windows_by_count_slide_over_each_keys_rows_in_order_even_behind_async_calls() {
    let of_key = |key| {
        let rows = Vec::from_iter((0..ROWS).filter(|n| input(*n).0 == key));
        (2..=rows.len())
            .step_by(2)
            .map(move |end| [key, end as i64, rows[end.saturating_sub(5)..end].iter().sum()])
    };
    let found = run(|topology| {
        topology.async_bolt("lookup", Lookup).input("numbers", BY_KEY);
        topology.windowed_bolt("last", Sum::Rows(5, 2)).input("lookup", BY_KEY);
    });
    assert_eq!(found, Ok(((0..5).flat_map(of_key).collect(), 0)));
    let global = run(|topology| {
        _ = topology.windowed_bolt("last", Sum::Rows(100, 100)).input("numbers", Grouping::Global)
    });
    assert_eq!(global, Ok((vec![[-1, 100, 4950]], 0)));
}

#[test]
fn windows_by_the_clock_hold_each_row_once() {
    let (rows, _) =
        run_once(0, &|topology| _ = topology.windowed_bolt("last", Sum::Clock).input("numbers", BY_KEY))
            .unwrap();
    assert_eq!(rows.iter().map(|[.., sum]| sum).sum::<i64>(), (0..ROWS).sum::<i64>());
}

component!(Route, |declaration| declaration.emits_on("chosen", INPUT).emits_on("columns", OUTPUT));

impl Bolt for Route {
    type State = ();

    fn process_batch(&mut self, rows: Rows, context: &mut Context<()>) -> Result {
        context.emit_columns("columns", vec![rows.column("key")?, rows.column("n")?, rows.column("n")?]);
        let Some(tasks) = context.tasks_of("last").filter(|tasks| tasks.end > tasks.start + 1) else {
            return Ok(());
        };
        for row in rows.iter() {
            let n: i64 = row.get("n")?;
            context.emit_direct("chosen", tasks.start + n % 3, (n % 3, Time(0), n));
        }
        Ok(())
    }
}

component!(Total, |declaration| declaration.emits(OUTPUT));

/// Emits the keys that went into each state, as bits, then their count of rows.
impl Bolt for Total {
    type State = (i64, i64);

    fn process(&mut self, row: Row, context: &mut Context<(i64, i64)>) -> Result {
        let (keys, rows) = context.state();
        *keys |= 1 << row.get::<i64>("key")?;
        *rows += 1;
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<(i64, i64)>) -> Result {
        let (keys, rows) = context.take_state();
        context.emit((keys, rows, 0));
        Ok(())
    }
}

#[test]
fn a_direct_task_keeps_its_state_however_many_executors_there_are() {
    let found = run(|topology| {
        topology.bolt("route", Route).input("numbers", Grouping::Shuffle);
        topology.bolt("last", Total).input_on("route", "chosen", Grouping::Direct).tasks(3);
    });
    assert_eq!(found, Ok((vec![[1, 40, 0], [2, 40, 0], [4, 40, 0]], 0)));
}

#[test]
fn a_bolt_can_work_in_columns_and_each_stream_reaches_only_its_readers() {
    let (rows, _) = run(|topology| {
        topology.bolt("route", Route).input("numbers", BY_KEY);
        topology.bolt("last", Total).input("numbers", Grouping::Global);
        topology.bolt("other", Collect).input_on("route", "columns", Grouping::Shuffle);
    })
    .unwrap();
    let expected = BTreeSet::from_iter((0..ROWS).map(|n| [input(n).0, n, n]).chain([[0b10011, ROWS, 0]]));
    assert_eq!(rows, Vec::from_iter(expected));
}

#[test]
fn a_partial_key_is_shared_by_two_states_at_most_and_loses_no_row() {
    let build = |topology: &mut Builder| {
        _ = topology.bolt("last", Total).input("numbers", Grouping::PartialKey(&["key"]))
    };
    let halves = (0..12).map(|seed| {
        let (rows, _) = run_once(seed, &build).unwrap();
        let merged = folded(rows.iter().map(|[keys, count, _]| ([*keys, 0], *count)));
        assert_eq!(merged, folded((0..ROWS).map(|n| ([1 << input(n).0, 0], 1))));
        rows.len()
    });
    assert!((4..=6).contains(&halves.max().unwrap()));
}

/// What to do wrong, or else ends only once a tick and a timer have both come for some key.
#[derive(Serialize, Deserialize)]
struct Faulty(String);

impl Component for Faulty {
    const CLASS: &str = "Faulty";

    fn declare(&self, declaration: &mut Declaration) {
        declaration.emits(OUTPUT).ticks(Duration::from_millis(1));
    }
}

impl Bolt for Faulty {
    type State = i64;

    fn process(&mut self, row: Row, context: &mut Context<i64>) -> Result {
        match self.0.as_str() {
            "panic" => panic!("oh dear"),
            "short" => context.emit((1, 2)),
            "mistyped" => context.emit((1, 2, "three")),
            "stream" => context.emit_on("other", (1,)),
            "read" => _ = row.get::<&str>("n")?,
            _ => {
                *context.state() = 1;
                context.set_timer(Time::now() + Duration::from_millis(2));
            }
        }
        Ok(())
    }

    fn on_tick(&mut self, context: &mut Context<i64>) -> Result {
        context.emit((0, 0, 0));
        Ok(())
    }

    fn on_timer(&mut self, time: Time, context: &mut Context<i64>) -> Result {
        context.emit((1, i64::from(time <= Time::now()), 0));
        Ok(())
    }
}

component!(UntilHeard, |declaration| declaration.emits(["key BIGINT"]));

impl Spout for UntilHeard {
    type Position = bool;

    fn next(&mut self, begun: &mut bool, out: &mut Output) -> Result<Next> {
        if !std::mem::replace(begun, true) {
            out.emit((1,));
        }
        let heard =
            COLLECTED.with_borrow(|rows| rows.contains(&[0, 0, 0]) && rows.iter().any(|row| row[0] == 1));
        Ok(if heard { Next::Ended } else { Next::Idle })
    }
}

#[test]
fn ticks_and_timers_come_while_no_row_does() {
    let build = |topology: &mut Builder| {
        topology.spout("once", UntilHeard);
        topology.bolt("last", Faulty("nothing".into())).input("once", BY_KEY);
    };
    assert_eq!(BTreeSet::from_iter(run_once(1, &build).unwrap().0), [[0, 0, 0], [1, 1, 0]].into());
}

#[test]
fn a_bolts_mistake_fails_the_job_in_its_own_name() {
    for (mistake, grouping, message) in [
        ("panic", BY_KEY, "last has failed: it panicked: oh dear"),
        ("short", BY_KEY, "values that do not fit the stream `default`, whose fields are `a BIGINT`"),
        ("mistyped", BY_KEY, "values that do not fit"),
        ("stream", BY_KEY, "the stream `other`, which it does not declare"),
        ("read", BY_KEY, "the field `n` is a BIGINT, not &str"),
        ("nothing", Grouping::All, "it used state or a timer with no key"),
    ] {
        let error = run_once(0, &|topology| {
            _ = topology.bolt("last", Faulty(mistake.into())).input("numbers", grouping)
        })
        .unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

/// Its nth split has the numbers that leave n when divided by their count.
#[derive(Default, Serialize, Deserialize)]
struct Shards {
    #[serde(skip)]
    split: i64,
}

impl Component for Shards {
    const CLASS: &str = "Shards";

    fn declare(&self, declaration: &mut Declaration) {
        declaration.emits(OUTPUT).splits(6);
    }
}

impl Spout for Shards {
    type Position = i64;

    fn assign(&mut self, split: usize) {
        self.split = split as i64;
    }

    fn next(&mut self, nth: &mut i64, out: &mut Output) -> Result<Next> {
        out.emit((self.split, *nth, 6 * *nth + self.split));
        *nth += 1;
        Ok(if *nth == ROWS { Next::Ended } else { Next::More })
    }
}

#[test]
fn each_split_of_a_spout_is_read_once_however_its_tasks_change() {
    let (rows, _) = run(|topology| _ = topology.spout("last", Shards::default())).unwrap();
    let expected = (0..6).flat_map(|split| (0..ROWS).map(move |nth| [split, nth, 6 * nth + split]));
    assert_eq!(rows, Vec::from_iter(expected));
}
