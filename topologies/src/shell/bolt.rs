//! A bolt that is a subprocess.
//!
//! A heartbeat follows each batch, and the task waits for its answer. So the task is busy for as long
//! as the subprocess is, and is sized by that. A tuple may be acked then or at any later time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::{
    AccuracyValue, Batch, Bolt, Commit, Context, Effects, Emit, Event, Gauge, Receipt, Result, TaskInfo,
    Tracking, Tree, Wait, Watermark,
};
use serde_json::json;

use super::ShellSpec;
use super::frames::{self, Command, Message};
use super::program::{Launch, Program, SubprocessError, backoff};
use super::usage::UsageMeter;
use crate::api::Output;
use crate::error::ComponentError;
use crate::wiring::{AckRequirement, Wired, Wiring};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// How often a task that waits for its subprocess looks at the clock.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A retained tuple that fails this often fails the job.
const MAX_TRIES: u32 = 10;
/// An exchange that could end does so after this many rows, even if the subprocess goes on emitting.
const MAX_ROWS_PER_EXCHANGE: usize = 1000;

/// Sends its input to one subprocess, and holds each tuple until that has acked it.
pub struct ShellBolt {
    spec: Arc<ShellSpec>,
    wiring: Arc<Wiring>,
    /// `None` before it opens and after it closes.
    program: Option<Program>,
    out: Output,
    receipts: Vec<Receipt>,
    /// The tuples that the subprocess has been sent and has not acked, by id.
    sent: BTreeMap<u64, Tuple>,
    last_id: u64,
    /// The last id that it is known to have dealt with.
    seen: u64,
    /// By when each is to be sent, and its last id.
    unsent: BTreeMap<(Instant, u64), Tuple>,
    last_heartbeat: Instant,
    last_tick: Instant,
    /// The value of its parameter that the subprocess has been told.
    sent_parameter: Option<f64>,
}

/// A row of the input that the subprocess has not acked yet.
struct Tuple {
    json: String,
    tracking: Tracking,
    watermark: Watermark,
    /// The task's watermark when it came, which the output may not pass while it is retained.
    came_at: Watermark,
    tries: u32,
    /// Runs from when the subprocess is known to have seen it, so that no queue counts.
    deadline: Option<Instant>,
}

impl Tuple {
    /// Whether neither a spout nor this task would send it again if it were lost.
    fn is_untracked(&self) -> bool {
        matches!(&self.tracking, Tracking::Anchored(trees, _) if trees.is_empty())
    }
}

impl ShellBolt {
    pub fn new(Wired { properties, wiring }: Wired<ShellSpec>) -> Self {
        let wiring = Arc::new(wiring);
        let now = Instant::now();
        Self {
            spec: properties.into(),
            out: Output::new(wiring.clone()),
            wiring,
            program: None,
            receipts: Vec::new(),
            sent: BTreeMap::new(),
            last_id: 0,
            seen: 0,
            unsent: BTreeMap::new(),
            last_heartbeat: now,
            last_tick: now,
            sent_parameter: None,
        }
    }

    /// Talks with the subprocess until it has nothing more to say now, and `done` holds.
    fn exchange(&mut self, effects: &mut Effects, done: impl Fn(&Self, &Program) -> bool) -> Result<()> {
        let Some(mut program) = self.program.take() else { return Ok(()) };
        let rows_before = self.out.rows;
        loop {
            self.send_due(&mut program)?;
            let is_done = done(self, &program);
            let started = Instant::now();
            let is_working = program.is_handshake_done() && !program.is_synced();
            let received = program.receive(if is_done { Duration::ZERO } else { POLL_INTERVAL });
            let is_over = is_done
                && (matches!(received, Ok(None)) || self.out.rows > rows_before + MAX_ROWS_PER_EXCHANGE);
            let is_work = is_working && received.is_ok();
            match received {
                Ok(Some(message)) => self.on_message(&message, &mut program)?,
                Ok(None) => {}
                Err(error) => self.restart(error, &mut program)?,
            }
            effects.add_idle(if is_work { Duration::ZERO } else { started.elapsed() });
            if is_over {
                break;
            }
        }
        self.program = Some(program);
        self.flush(effects)
    }

    /// Hands the emitted rows and the receipts to the runtime.
    fn flush(&mut self, effects: &mut Effects) -> Result<()> {
        effects.batches().extend(self.out.take().map_err(|why| self.wiring.failure(why))?);
        effects.acknowledge(&mut self.receipts);
        Ok(())
    }

    /// Sends what is due, once the subprocess has dealt with all before it.
    fn send_due(&mut self, program: &mut Program) -> Result<()> {
        if !program.is_synced() {
            return Ok(());
        }
        let now = Instant::now();
        let mut frames = Vec::new();
        let value = self.wiring.accuracy_value.get().filter(|_| self.spec.adapts).map(AccuracyValue::get);
        if std::mem::replace(&mut self.sent_parameter, value) != value {
            frames.push(frames::from_system("__adaptation", &json!([value])));
        }
        while let Some(late) = self
            .sent
            .first_entry()
            .filter(|first| first.get().deadline.is_some_and(|deadline| deadline <= now))
        {
            let (id, tuple) = late.remove_entry();
            if tuple.tracking == Tracking::Retained {
                self.retry(
                    id,
                    tuple,
                    "was not acked in time; ack it, or set 'topology.acker.executors' to 0",
                )?;
            }
        }
        while let Some(due) = self.unsent.first_entry().filter(|first| first.key().0 <= now) {
            self.last_id += 1;
            frames.push(frames::with_id(self.last_id, &due.get().json));
            self.sent.insert(self.last_id, due.remove());
        }
        if let Some(every) = self.spec.tick.filter(|every| self.last_tick + *every <= now) {
            self.last_tick = now;
            frames.push(tick(every));
        }
        if !frames.is_empty() || self.last_heartbeat + HEARTBEAT_INTERVAL <= now {
            self.last_heartbeat = now;
            program.send_tuples(&frames);
        }
        Ok(())
    }

    fn on_message(&mut self, message: &Message, program: &mut Program) -> Result<()> {
        let id = message.id.as_deref().and_then(frames::parse_id).unwrap_or(0);
        match message.command {
            Command::Emit => self.emit(message).map_err(|why| self.wiring.failure(why))?,
            Command::Ack => {
                if let Some(Tuple { tracking, .. }) = self.sent.remove(&id) {
                    program.note_progress();
                    if let Tracking::Anchored(trees, number) = tracking {
                        self.report(&trees, Some(number.wrapping_neg()), false);
                    }
                }
            }
            Command::Fail => self.fail(id, "was failed; the log has any error that came with that")?,
            Command::Sync if program.is_synced() && self.seen < self.last_id => {
                let deadline = Some(Instant::now() + self.spec.message_timeout);
                // Each gets its deadline, and one that nothing tracks need not be held any longer.
                let note_seen = |_: &u64, tuple: &mut Tuple| {
                    tuple.deadline = deadline;
                    tuple.is_untracked()
                };
                self.sent.extract_if(self.seen + 1.., note_seen).for_each(drop);
                self.seen = self.last_id;
                program.note_progress();
            }
            _ => {}
        }
        Ok(())
    }

    fn emit(&mut self, message: &Message) -> std::result::Result<(), ComponentError> {
        let wiring = self.wiring.clone();
        let (stream, values) = message.emitted(&wiring)?;
        let anchors = message.anchors.iter().flatten().filter_map(|id| self.sent.get(&frames::parse_id(id)?));
        let mut trees = Vec::new();
        let mut retained = false;
        self.out.watermark = anchors.clone().map(|anchor| anchor.watermark).min().unwrap_or(Watermark::START);
        for anchor in anchors {
            match &anchor.tracking {
                Tracking::Retained => retained = true,
                Tracking::Anchored(of_anchor, _) => trees.extend(of_anchor),
            }
        }
        trees.sort_unstable();
        trees.dedup();
        // A row that any retained tuple depends on is retained too, so its trees wait for a checkpoint.
        let number = rand::random::<u64>();
        let AckRequirement { acks, needs_commit } = stream.ack_requirement(message.task);
        let change = if retained { 0 } else { number.wrapping_mul(acks) };
        self.report(&trees, Some(change), needs_commit || retained);
        let tracking = if retained { Tracking::Retained } else { Tracking::Anchored(trees, number) };
        self.out.push(&stream.name, message.task, values, Some(tracking));
        Ok(())
    }

    fn report(&mut self, trees: &[Tree], change: Option<u64>, needs_commit: bool) {
        self.receipts.extend(trees.iter().map(|&tree| Receipt { tree, change, needs_commit }));
    }

    fn fail(&mut self, id: u64, what: &str) -> Result<()> {
        match self.sent.remove(&id) {
            Some(Tuple { tracking: Tracking::Anchored(trees, _), .. }) => self.report(&trees, None, false),
            Some(retained) => self.retry(id, retained, what)?,
            None => {}
        }
        Ok(())
    }

    fn retry(&mut self, id: u64, tuple: Tuple, what: &str) -> Result<()> {
        let tries = tuple.tries + 1;
        if tries == MAX_TRIES {
            return Err(self
                .wiring
                .failure(format!("{tries} times, the tuple {{{:.300}}} {what}", tuple.json)));
        }
        self.unsent.insert((Instant::now() + backoff(tries), id), Tuple { tries, deadline: None, ..tuple });
        Ok(())
    }

    /// The first tuple that it may not have got past is failed, in case that is the cause. The new subprocess gets
    /// the others, and gets that one too if no spout would make up for it.
    fn restart(&mut self, error: SubprocessError, program: &mut Program) -> Result<()> {
        if let Some((&id, suspect)) = self.sent.range(self.seen + 1..).next()
            && !suspect.is_untracked()
        {
            self.fail(id, "was in its subprocess when that had to be restarted")?;
        }
        let now = Instant::now();
        let others = std::mem::take(&mut self.sent).into_iter();
        self.unsent.extend(others.map(|(id, tuple)| ((now, id), Tuple { deadline: None, ..tuple })));
        self.seen = self.last_id;
        self.sent_parameter = None;
        program.restart(error)
    }

    fn is_caught_up(&self, program: &Program) -> bool {
        program.is_synced() && self.unsent.keys().next().is_none_or(|(due, _)| *due > Instant::now())
    }

    fn is_settled(&self, program: &Program) -> bool {
        program.is_synced()
            && self.unsent.is_empty()
            && self.sent.values().all(|tuple| tuple.tracking != Tracking::Retained)
    }
}

fn tick(every: Duration) -> String {
    frames::from_system("__tick", &json!([every.as_secs()]))
}

impl Bolt for ShellBolt {
    type Entry = ();

    fn open(&mut self, TaskInfo { address, wake, accuracy_value, .. }: TaskInfo) -> Result<Option<Gauge>> {
        self.wiring.accuracy_value.get_or_init(|| accuracy_value);
        let spec = self.spec.clone();
        let wiring = self.wiring.clone();
        let usage = UsageMeter::default();
        let task = wiring.task_id(&wiring.id, address.task);
        let gauge = usage.gauge();
        self.program = Some(Program::start(Launch { spec, wiring, usage, task, wake })?);
        Ok(Some(gauge))
    }

    fn process(&mut self, batch: Batch, context: &mut Context<()>) -> Result<()> {
        let now = Instant::now();
        for row in 0..batch.rows {
            let tracking =
                if self.spec.acking { batch.tracking(row) } else { Tracking::Anchored(Vec::new(), 0) };
            let json = frames::tuple(&self.wiring, &batch, row);
            let watermark = batch.watermark(row);
            self.last_id += 1;
            self.unsent.insert(
                (now, self.last_id),
                Tuple { json, tracking, watermark, came_at: context.watermark, tries: 0, deadline: None },
            );
        }
        context.effects.count_written(if self.wiring.is_last() { batch.rows as u64 } else { 0 });
        self.exchange(context.effects, Self::is_caught_up)
    }

    fn poll(&mut self, context: &mut Context<()>) -> Result<Option<Duration>> {
        self.exchange(context.effects, |_, _| true)?;
        let tick = self.spec.tick.map(|every| self.last_tick + every);
        let retry = self.unsent.keys().next();
        let next = tick
            .into_iter()
            .chain(retry.map(|(due, _)| *due))
            .fold(self.last_heartbeat + HEARTBEAT_INTERVAL, Instant::min);
        Ok(Some(next.saturating_duration_since(Instant::now()).max(POLL_INTERVAL)))
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        let held = self.sent.values().chain(self.unsent.values()).take_while(|_| input > Watermark::START);
        held.filter(|tuple| tuple.tracking == Tracking::Retained)
            .map(|tuple| tuple.came_at)
            .fold(input, Watermark::min)
    }

    /// A last tick lets a bolt emit what it has gathered since the one before.
    fn advance(&mut self, context: &mut Context<()>) -> Result<()> {
        let ticking = self.program.as_mut().zip(self.spec.tick);
        let Some((program, every)) = ticking.filter(|_| context.watermark == Watermark::END) else {
            return Ok(());
        };
        program.send_tuples(&[tick(every)]);
        self.exchange(context.effects, Self::is_settled)
    }

    fn on_event(&mut self, event: Event, context: &mut Context<()>) -> Result<()> {
        match event {
            Event::Settle => self.exchange(context.effects, Self::is_settled),
            Event::Close => {
                for id in Vec::from_iter(self.sent.keys().copied()) {
                    self.fail(id, "was left")?;
                }
                let started = Instant::now();
                if let Some(program) = self.program.take() {
                    program.end();
                }
                context.effects.add_idle(started.elapsed());
                self.flush(context.effects)
            }
            _ => Ok(()),
        }
    }
}
