//! Two scripted spouts, a keyed counter and a recording sink, whose every action the test chooses.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use isobar_coordination::{Counters, Gauges};
use isobar_dataflow::KeyGroups;
use isobar_dataflow::{
    Batch, Batching, Bolt, Chunk, Component, ComponentId, Context, Divert, Emit, EventTime, Grouping, Input,
    Keys, Operator, Reading, Registry, Result, Role, Sizing, Spout, Topology, Wake, Watermark, decode_key,
};
use isobar_operator_state::Stored;
use isobar_protocol::{ChannelId, Ownership, TaskId};
use isobar_types::{Type, Value, column};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::simulation::{Simulation, placement};
use crate::task::context::Worked;

const fn task(component: usize, index: usize) -> TaskId {
    TaskId { component: ComponentId(component), index }
}

pub const A: TaskId = task(0, 0);
pub const B: TaskId = task(1, 0);
pub const OLD: TaskId = task(2, 0);
pub const NEW: TaskId = task(2, 1);
pub const SINK: TaskId = task(3, 0);
pub const WINDOW: i64 = 10;
const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);

/// A key that task `owner` has when the counter has two tasks.
pub fn key_of(owner: usize) -> i64 {
    let ownership = Ownership::spread(&placement(1), KeyGroups::DEFAULT).rescaled(&placement(2));
    let owner_of =
        |key: &i64| ownership.owner(KeyGroups::DEFAULT.of(Keys::encode(&rows([[*key]]).columns, 1).get(0)));
    (0..).find(|key| owner_of(key) == owner).unwrap()
}

fn rows<const WIDTH: usize>(rows: impl IntoIterator<Item = [i64; WIDTH]>) -> Batch {
    let rows: Vec<_> = rows.into_iter().collect();
    let column =
        |at| column::build(&Type::BigInt, rows.iter().map(|row: &[i64; WIDTH]| Value::from(row[at])));
    Batch::new((0..WIDTH).map(column).collect(), rows.len())
}

fn cell(batch: &Batch, column: usize, row: usize) -> i64 {
    column::integers(&batch.columns[column]).value(row)
}

/// `[key, time]` rows, and then perhaps the end.
type Script = Arc<Mutex<VecDeque<Option<[i64; 2]>>>>;

struct Scripted(Script);

impl Spout for Scripted {
    fn read(&mut self, _: usize, _: &Wake) -> Result<Reading> {
        Ok(match self.0.lock().pop_front() {
            Some(Some(row)) => Reading::Chunk(Box::new(move || Ok(Chunk::generated(rows([row]))))),
            Some(None) => Reading::Ended,
            None => Reading::Waiting,
        })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Counts {
    total: i64,
    by_window_end: BTreeMap<i64, i64>,
}

impl Stored for Counts {
    fn is_vacant(&self) -> bool {
        self.total == 0
    }

    fn heap_bytes(&self) -> usize {
        0
    }

    fn timer(&self) -> Option<i64> {
        self.by_window_end.keys().next().copied()
    }
}

/// Emits `[key, 0, total so far, time]` for each row, and `[key, end, count, end]` for each window.
/// Unkeyed, it counts nothing.
struct Counter;

impl Bolt for Counter {
    type Entry = Counts;

    fn process(&mut self, batch: Batch, context: &mut Context<Counts>) -> Result<()> {
        for row in 0..batch.rows {
            let key = cell(&batch, 0, row);
            let time = cell(&batch, 1, row);
            let end = (time / WINDOW + 1) * WINDOW;
            let total = batch.keys.as_ref().map_or(1, |keys| {
                context.state.update(keys.get(row), |counts| {
                    match end > context.watermark.0 {
                        true => *counts.by_window_end.entry(end).or_default() += 1,
                        false => context.effects.count_late(1),
                    }
                    counts.total += 1;
                    counts.total
                })
            });
            context.effects.emit(rows([[key, 0, total, time]]));
        }
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<Counts>) -> Result<()> {
        let has_more = context.state.fire(context.watermark.0, |key, counts| {
            let key = decode_key(&[Type::BigInt], key).next().unwrap().integer().unwrap();
            let (end, count) = counts.by_window_end.pop_first().unwrap();
            context.effects.emit(rows([[key, end, count, end]]));
        });
        context.effects.set_has_more(has_more);
        Ok(())
    }
}

struct Recorder(Arc<Mutex<Vec<[i64; 4]>>>);

impl Bolt for Recorder {
    type Entry = ();

    fn process(&mut self, batch: Batch, context: &mut Context<()>) -> Result<()> {
        for row in 0..batch.rows {
            let row @ [_, end, ..] = [0, 1, 2, 3].map(|column| cell(&batch, column, row));
            assert!(end == 0 || end > context.watermark.0, "the window {row:?} came behind its watermark");
            self.0.lock().push(row);
        }
        Ok(())
    }
}

pub struct Harness {
    pub simulation: Simulation,
    scripts: [Script; 2],
    recorded: Arc<Mutex<Vec<[i64; 4]>>>,
}

impl Harness {
    /// A keyed counter with one task, and batches that leave at once.
    pub fn new() -> Self {
        Self::with(Grouping::Fields(vec![0]), 1, 1)
    }

    /// Rows wait in a sender until there are `batch_rows` of them, or something flushes them.
    pub fn with(grouping: Grouping, tasks: usize, batch_rows: usize) -> Self {
        let scripts = <[Script; 2]>::default();
        let recorded = Arc::<Mutex<_>>::default();
        let mut registry = Registry::default();
        let for_spouts = scripts.clone();
        let for_sink = Arc::clone(&recorded);
        registry.add_spout("script", move |at: usize| Ok(Scripted(for_spouts[at].clone())));
        registry.add_bolt("count", |_: usize| Ok(Counter));
        registry.add_bolt("record", move |_: usize| Ok(Recorder(Arc::clone(&for_sink))));

        let idle_timeout = Some(IDLE_TIMEOUT);
        let time = EventTime {
            origin: None,
            max_ahead: EventTime::MAX_AHEAD,
            column: 1,
            column_name: "time".into(),
            delay: Duration::ZERO,
            idle_timeout,
            alignment: None,
        };
        let from = |task: TaskId, grouping: &Grouping| Input::new(task.component, grouping.clone());
        let components = [
            ("script", Role::Spout { event_time: Some(time.clone()) }, vec![]),
            ("script", Role::Spout { event_time: Some(time) }, vec![]),
            ("count", Role::Bolt, vec![from(A, &grouping), from(B, &grouping)]),
            ("record", Role::Sink, vec![from(OLD, &Grouping::Global)]),
        ];
        let components = components.into_iter().enumerate().map(|(at, (kind, role, inputs))| Component {
            traits: Default::default(),
            name: format!("{kind}-{at}"),
            description: Vec::new(),
            identity: None,
            table: None,
            role,
            operator: Operator::new(kind, &at),
            transforms: Vec::new(),
            inputs,
            max_executors: 2,
        });
        let linger = if batch_rows == 1 { Duration::ZERO } else { IDLE_TIMEOUT };
        let batching = Batching { rows: batch_rows, linger, ..Batching::default() };
        let sizing = Sizing::new(vec![1, 1, tasks, 1], batching);
        let topology = Topology { components: components.collect(), ..Topology::default() };
        let mut harness = Self {
            simulation: Simulation::new(topology, registry.into(), sizing).unwrap(),
            scripts,
            recorded,
        };
        harness.obey_all();
        harness
    }

    /// Gives a spout a row to read, without letting it act.
    pub fn offer(&self, spout: TaskId, key: i64, time: i64) {
        self.scripts[spout.component.0].lock().push_back(Some([key, time]));
    }

    /// Has a spout read a row, which moves its watermark to `time`.
    pub fn send(&mut self, spout: TaskId, key: i64, time: i64) {
        self.offer(spout, key, time);
        self.run(spout);
    }

    pub fn end(&mut self, spout: TaskId) {
        self.scripts[spout.component.0].lock().push_back(None);
        self.run(spout);
    }

    /// Lets a task carry out its commands, and read nothing.
    pub fn obey(&mut self, id: TaskId) {
        while self.simulation.simulated.act(id, |task| task.obey()) {}
        self.simulation.handle_notices().unwrap();
    }

    pub fn obey_all(&mut self) {
        for id in self.tasks() {
            self.obey(id);
        }
    }

    /// Lets a task read all that `sender` has sent it, and nothing else.
    pub fn read(&mut self, id: TaskId, sender: TaskId) {
        let channel = ChannelId { input: usize::from(sender == B), sender: sender.index };
        while let Some(at) = self.simulation.simulated.channels(id).iter().position(|open| *open == channel)
            && self.work(id, Some(at))
        {}
    }

    /// Lets a task work for as long as it can, obeying no command.
    pub fn run(&mut self, id: TaskId) {
        while self.work(id, None) {}
    }

    fn work(&mut self, id: TaskId, channel: Option<usize>) -> bool {
        let worked = self.simulation.simulated.act(id, |task| {
            let worked = task.work(channel)? == Worked::Yes;
            task.flush_if_due().map(|()| worked)
        });
        self.simulation.handle_notices().unwrap();
        worked && self.tasks().contains(&id)
    }

    /// Lets every task but these do all that it can.
    pub fn settle_without(&mut self, still: &[TaskId]) {
        for _ in 0..20 {
            for id in self.tasks().into_iter().filter(|id| !still.contains(id)) {
                for action in [Self::obey, Self::run] {
                    if self.tasks().contains(&id) {
                        action(self, id);
                    }
                }
            }
        }
    }

    pub fn settle(&mut self) {
        self.settle_without(&[]);
    }

    /// Begins a step of the counter, and lets every task prepare. The spouts have yet to mark.
    pub fn prepare(&mut self, tasks: usize) {
        self.begin(|before| before.rescaled(&placement(tasks)));
        for id in [SINK, NEW, OLD] {
            self.obey(id);
        }
    }

    pub fn begin(&mut self, change: impl FnOnce(&Ownership) -> Ownership) {
        let after = change(&self.simulation.worker().job_assignment.ownerships[OLD.component.0]);
        self.simulation.begin_step(OLD.component, after);
    }

    /// Prepares a step, and lets both spouts mark.
    pub fn mark(&mut self, tasks: usize) {
        self.prepare(tasks);
        for id in [A, B] {
            self.obey(id);
        }
    }

    /// Moves the clock on until every linger is up and every silent spout is idle.
    pub fn pass_time(&self) {
        let mut now = self.simulation.simulated.host.now.lock();
        *now = *now + IDLE_TIMEOUT;
    }

    pub fn in_step(&self) -> bool {
        self.simulation.coordinator.is_some()
    }

    /// Ends the input, and lets the job finish.
    pub fn finish(&mut self) {
        self.settle();
        for id in [A, B] {
            self.end(id);
        }
        self.settle();
        assert!(self.simulation.is_over(), "the job is stuck");
    }

    /// The counters since they were last read, and the gauges.
    pub fn measure(&mut self, id: TaskId) -> (Counters, Gauges) {
        let measurement = self.simulation.worker().measure();
        let measured = measurement.tasks.iter().find(|measured| measured.task == id).unwrap();
        (measured.counters, measured.gauges)
    }

    pub fn watermark(&mut self, id: TaskId) -> Watermark {
        self.measure(id).1.progress.watermark
    }

    /// The key's running totals, in the order that the sink got them.
    pub fn totals(&self, key: i64) -> Vec<i64> {
        self.recorded.lock().iter().filter(|row| row[..2] == [key, 0]).map(|row| row[2]).collect()
    }

    /// The times of the key's rows, in the order that the sink got them.
    pub fn times(&self, key: i64) -> Vec<i64> {
        self.recorded.lock().iter().filter(|row| row[..2] == [key, 0]).map(|row| row[3]).collect()
    }

    /// The end and the count of each of the key's windows.
    pub fn windows(&self, key: i64) -> Vec<(i64, i64)> {
        self.recorded
            .lock()
            .iter()
            .filter(|row| row[0] == key && row[1] != 0)
            .map(|row| (row[1], row[2]))
            .collect()
    }

    fn tasks(&self) -> Vec<TaskId> {
        self.simulation.tasks()
    }
}
