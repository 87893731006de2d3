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

use super::Spec;
use super::census::Census;
use super::frames::{self, Message, Verb};
use super::program::{Program, Recipe, Trouble, backoff};
use crate::api::Output;
use crate::wiring::{Wired, Wiring};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// How often a task that waits for its subprocess looks at the clock.
const GLANCE: Duration = Duration::from_millis(10);
/// A retained tuple that fails this often fails the job.
const MAX_TRIES: u32 = 10;

pub struct ShellBolt {
    spec: Arc<Spec>,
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
    told: Option<f64>,
}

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

impl ShellBolt {
    pub fn new(Wired { properties, wiring }: Wired<Spec>) -> Self {
        let (wiring, now) = (Arc::new(wiring), Instant::now());
        let (program, receipts, sent, last_id, seen, unsent) = Default::default();
        let (spec, out) = (properties.into(), Output::new(wiring.clone()));
        Self {
            spec,
            wiring,
            program,
            out,
            receipts,
            sent,
            last_id,
            seen,
            unsent,
            last_heartbeat: now,
            last_tick: now,
            told: None,
        }
    }

    /// Talks with the subprocess until it has nothing more to say now, and `done` holds.
    fn converse(&mut self, effects: &mut Effects, done: impl Fn(&Self, &Program) -> bool) -> Result<()> {
        let Some(mut program) = self.program.take() else { return Ok(()) };
        let rows_before = self.out.rows;
        loop {
            self.speak(&mut program)?;
            let (is_done, started, is_working) =
                (done(self, &program), Instant::now(), program.is_greeted() && !program.is_in_step());
            let heard = program.hear(if is_done { Duration::ZERO } else { GLANCE });
            let is_over = is_done && (matches!(heard, Ok(None)) || self.out.rows > rows_before + 1000);
            let is_work = is_working && heard.is_ok();
            match heard {
                Ok(Some(message)) => self.on_message(&message, &mut program)?,
                Ok(None) => {}
                Err(trouble) => self.restart(trouble, &mut program)?,
            }
            effects.add_idle(if is_work { Duration::ZERO } else { started.elapsed() });
            if is_over {
                break;
            }
        }
        self.program = Some(program);
        self.hand_in(effects)
    }

    fn hand_in(&mut self, effects: &mut Effects) -> Result<()> {
        effects.batches().extend(self.out.take().map_err(|why| self.wiring.failure(why))?);
        effects.acknowledge(&mut self.receipts);
        Ok(())
    }

    /// Sends what is due, once the subprocess has dealt with all before it.
    fn speak(&mut self, program: &mut Program) -> Result<()> {
        if !program.is_in_step() {
            return Ok(());
        }
        let (now, mut frames) = (Instant::now(), Vec::new());
        let value = self.wiring.accuracy_value.get().filter(|_| self.spec.adapts).map(AccuracyValue::get);
        if std::mem::replace(&mut self.told, value) != value {
            frames.push(frames::from_system("__adaptation", &json!([value])));
        }
        while let Some(late) =
            self.sent.first_entry().filter(|it| it.get().deadline.is_some_and(|it| it <= now))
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
        while let Some(due) = self.unsent.first_entry().filter(|it| it.key().0 <= now) {
            self.last_id += 1;
            frames.push(frames::with_id(self.last_id, &due.get().json));
            self.sent.insert(self.last_id, due.remove());
        }
        if let Some(every) = self.spec.tick.filter(|every| self.last_tick + *every <= now) {
            self.last_tick = now;
            frames.push(tick(every));
        }
        if !frames.is_empty() || self.last_heartbeat + HEARTBEAT <= now {
            self.last_heartbeat = now;
            program.give(&frames);
        }
        Ok(())
    }

    fn on_message(&mut self, message: &Message, program: &mut Program) -> Result<()> {
        let id = message.id.as_deref().and_then(frames::parse_id).unwrap_or(0);
        match message.command {
            Verb::Emit => self.emit(message).map_err(|why| self.wiring.failure(why))?,
            Verb::Ack => {
                if let Some(Tuple { tracking, .. }) = self.sent.remove(&id) {
                    program.note_progress();
                    if let Tracking::Anchored(trees, number) = tracking {
                        self.report(&trees, Some(number.wrapping_neg()), false);
                    }
                }
            }
            Verb::Fail => self.fail(id, "was failed; the log has any error that came with that")?,
            Verb::Sync if program.is_in_step() && self.seen < self.last_id => {
                let deadline = Some(Instant::now() + self.spec.message_timeout);
                let untracked = |_: &u64, tuple: &mut Tuple| {
                    tuple.deadline = deadline;
                    matches!(&tuple.tracking, Tracking::Anchored(trees, _) if trees.is_empty())
                };
                self.sent.extract_if(self.seen + 1.., untracked).for_each(drop);
                self.seen = self.last_id;
                program.note_progress();
            }
            _ => {}
        }
        Ok(())
    }

    fn emit(&mut self, message: &Message) -> std::result::Result<(), String> {
        let wiring = self.wiring.clone();
        let (stream, values) = message.emitted(&wiring)?;
        let anchors = message.anchors.iter().flatten().filter_map(|id| self.sent.get(&frames::parse_id(id)?));
        let (mut trees, mut retained) = (Vec::new(), false);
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
        let (number, (acks, needs_commit)) = (rand::random::<u64>(), stream.debts(message.task));
        self.report(
            &trees,
            Some(if retained { 0 } else { number.wrapping_mul(acks) }),
            needs_commit || retained,
        );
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

    /// The first tuple that it may not have got past is failed, in case that is the cause. The new
    /// subprocess gets the others, and gets that one too if no spout would make up for it.
    fn restart(&mut self, trouble: Trouble, program: &mut Program) -> Result<()> {
        let suspect = self.sent.range(self.seen + 1..).next();
        let suspect = suspect
            .filter(|(_, it)| !matches!(&it.tracking, Tracking::Anchored(trees, _) if trees.is_empty()));
        if let Some((&id, _)) = suspect {
            self.fail(id, "was in its subprocess when that had to be restarted")?;
        }
        let now = Instant::now();
        let others = std::mem::take(&mut self.sent).into_iter();
        self.unsent.extend(others.map(|(id, tuple)| ((now, id), Tuple { deadline: None, ..tuple })));
        (self.seen, self.told) = (self.last_id, None);
        program.restart(trouble)
    }

    fn is_caught_up(&self, program: &Program) -> bool {
        program.is_in_step() && self.unsent.keys().next().is_none_or(|(due, _)| *due > Instant::now())
    }

    fn is_settled(&self, program: &Program) -> bool {
        program.is_in_step()
            && self.unsent.is_empty()
            && self.sent.values().all(|it| it.tracking != Tracking::Retained)
    }
}

fn tick(every: Duration) -> String {
    frames::from_system("__tick", &json!([every.as_secs()]))
}

impl Bolt for ShellBolt {
    type Entry = ();

    fn open(&mut self, TaskInfo { address, wake, accuracy_value, .. }: TaskInfo) -> Result<Option<Gauge>> {
        self.wiring.accuracy_value.get_or_init(|| accuracy_value);
        let (spec, wiring, census) = (self.spec.clone(), self.wiring.clone(), Census::default());
        let (task, gauge) = (wiring.task_id(&wiring.id, address.task), census.gauge());
        self.program = Some(Program::start(Recipe { spec, wiring, census, task, wake })?);
        Ok(Some(gauge))
    }

    fn process(&mut self, batch: Batch, context: &mut Context<()>) -> Result<()> {
        let now = Instant::now();
        for row in 0..batch.rows {
            let tracking =
                if self.spec.acking { batch.tracking(row) } else { Tracking::Anchored(Vec::new(), 0) };
            let (json, watermark) = (frames::tuple(&self.wiring, &batch, row), batch.watermark(row));
            self.last_id += 1;
            self.unsent.insert(
                (now, self.last_id),
                Tuple { json, tracking, watermark, came_at: context.watermark, tries: 0, deadline: None },
            );
        }
        context.effects.count_written(if self.wiring.is_last() { batch.rows as u64 } else { 0 });
        self.converse(context.effects, Self::is_caught_up)
    }

    fn poll(&mut self, context: &mut Context<()>) -> Result<Option<Duration>> {
        self.converse(context.effects, |_, _| true)?;
        let (tick, retry) = (self.spec.tick.map(|every| self.last_tick + every), self.unsent.keys().next());
        let next = tick
            .into_iter()
            .chain(retry.map(|(due, _)| *due))
            .fold(self.last_heartbeat + HEARTBEAT, Instant::min);
        Ok(Some(next.saturating_duration_since(Instant::now()).max(GLANCE)))
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        let held = self.sent.values().chain(self.unsent.values()).take_while(|_| input > Watermark::START);
        held.filter(|it| it.tracking == Tracking::Retained).map(|it| it.came_at).fold(input, Watermark::min)
    }

    /// A last tick lets a bolt emit what it has gathered since the one before.
    fn advance(&mut self, context: &mut Context<()>) -> Result<()> {
        let ticking = self.program.as_mut().zip(self.spec.tick);
        let Some((program, every)) = ticking.filter(|_| context.watermark == Watermark::END) else {
            return Ok(());
        };
        program.give(&[tick(every)]);
        self.converse(context.effects, Self::is_settled)
    }

    fn on_event(&mut self, event: Event, context: &mut Context<()>) -> Result<()> {
        match event {
            Event::Settle => self.converse(context.effects, Self::is_settled),
            Event::Close => {
                Vec::from_iter(self.sent.keys().copied())
                    .into_iter()
                    .try_for_each(|id| self.fail(id, "was left"))?;
                let started = Instant::now();
                self.program.take().into_iter().for_each(Program::end);
                context.effects.add_idle(started.elapsed());
                self.hand_in(context.effects)
            }
            _ => Ok(()),
        }
    }
}
