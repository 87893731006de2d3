//! Calls a user's bolt with each key's rows, timers and ticks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::{
    self as dataflow, Batch, Commit, Divert, Emit, Event, Gauge, Result, TaskInfo, Wait, Watermark,
};
use isobar_operator_state::{Key, Stored};

use super::guarded;
use crate::api::{self, Bolt, Context, Declaration, Entry, Output, Rows, Time};
use crate::wiring::{Wired, Wiring};

/// A user's [`Bolt`] as one of the runtime's.
pub struct NativeBolt<B> {
    caller: Caller<B>,
    wiring: Arc<Wiring>,
    event_time: bool,
    tick: Option<Tick>,
    finished: bool,
}

#[derive(Clone, Copy)]
struct Tick {
    every: Duration,
    next: Instant,
}

/// Gives the bolt a context for each call, and hands what it emits to the runtime.
struct Caller<B> {
    bolt: B,
    out: Output,
    watermark: Watermark,
    late_rows: u64,
    /// After the first error, the bolt is not called again.
    outcome: api::Result,
}

type Runtime<'a, B> = dataflow::Context<'a, Entry<<B as Bolt>::State>>;

impl<B: Bolt> Caller<B> {
    #[inline]
    fn with_key(
        &mut self,
        key: &[u8],
        entry: &mut Entry<B::State>,
        call: impl FnOnce(&mut B, &mut Context<B::State>) -> api::Result,
    ) {
        if self.outcome.is_ok() {
            let Self { out, late_rows, .. } = self;
            out.watermark = Watermark::START;
            let mut context = Context { key, entry, out, input_watermark: self.watermark, late_rows };
            self.outcome = call(&mut self.bolt, &mut context);
            entry.note_change();
        }
    }

    fn without_key(&mut self, call: impl FnOnce(&mut B, &mut Context<B::State>) -> api::Result) {
        let mut entry = Entry::default();
        self.with_key(&[], &mut entry, call);
        if !entry.is_vacant() && self.outcome.is_ok() {
            self.outcome =
                Err("it used state or a timer with no key; give its input a fields grouping".into());
        }
    }

    /// A timer that is set for a time which has passed fires again, unless the input has ended.
    /// Returns true if more are due.
    #[must_use]
    fn fire(&mut self, until: i64, runtime: &mut Runtime<B>) -> bool {
        runtime.state.fire(until, |key, entry| {
            let time = entry.timer.take().unwrap_or(until);
            self.with_key(key, entry, |bolt, context| bolt.on_timer(Time(time), context));
            if until == Watermark::END.0 {
                entry.timer = None;
            } else if entry.timer.is_some_and(|next| next <= time) {
                entry.timer = None;
                self.outcome = Err("its timer set one that is no later".into());
            }
        })
    }

    fn with_each_key(
        &mut self,
        runtime: &mut Runtime<B>,
        call: impl Fn(&mut B, &mut Context<B::State>) -> api::Result,
    ) {
        match size_of::<B::State>() {
            0 => self.without_key(call),
            _ => runtime.state.update_all(|key, entry| {
                if entry.state.is_some() {
                    self.with_key(key, entry, &call);
                }
            }),
        }
    }

    fn run(&mut self, runtime: &mut Runtime<B>, work: impl FnOnce(&mut Self, &mut Runtime<B>)) -> Result<()> {
        self.watermark = runtime.watermark;
        let done = guarded(|| {
            work(self, runtime);
            std::mem::replace(&mut self.outcome, Ok(()))
        });
        let batches = done.and_then(|()| self.out.take()).map_err(|why| self.out.wiring.failure(why))?;
        runtime.effects.set_lingers(self.out.is_holding());
        runtime.effects.batches().extend(batches);
        runtime.effects.count_late(std::mem::take(&mut self.late_rows));
        Ok(())
    }
}

impl<B: Bolt> NativeBolt<B> {
    pub fn new(wired: Wired<(B, Declaration)>) -> Result<Self> {
        let (bolt, Declaration { tick, event_time, .. }) = wired.properties;
        let wiring = Arc::new(wired.wiring);
        let out = Output::new(wiring.clone());
        let caller = Caller { bolt, out, watermark: Watermark::START, late_rows: 0, outcome: Ok(()) };
        let tick = tick.and_then(|every| Some(Tick { every, next: Instant::now().checked_add(every)? }));
        Ok(Self { caller, wiring, event_time, tick, finished: false })
    }
}

impl<B: Bolt> dataflow::Bolt for NativeBolt<B> {
    type Entry = Entry<B::State>;

    fn open(&mut self, task_info: TaskInfo) -> Result<Option<Gauge>> {
        self.wiring.accuracy_value.get_or_init(|| task_info.accuracy_value);
        Ok(None)
    }

    fn process(&mut self, mut batch: Batch, runtime: &mut Runtime<B>) -> Result<()> {
        let source = self.wiring.admit(&mut batch)?;
        let batch = &batch;
        runtime.effects.count_written(if self.wiring.is_last() { batch.rows as u64 } else { 0 });
        self.caller.run(runtime, |caller, runtime| {
            let mut process = |key: Option<Key>, chosen: &[u32]| {
                let call = |bolt: &mut B, context: &mut Context<B::State>| {
                    bolt.process_batch(Rows { source, batch, chosen }, context)
                };
                match key {
                    Some(key) => runtime.state.update(key, |entry| caller.with_key(key.bytes, entry, call)),
                    None => caller.without_key(call),
                }
            };
            match &batch.keys {
                Some(keys) => {
                    for (key, rows) in keys.rows_by_key().iter() {
                        process(Some(key), rows);
                    }
                }
                None => {
                    process(self.wiring.global.then(|| Key::new(b"")), &Vec::from_iter(0..batch.rows as u32))
                }
            }
            while self.event_time && caller.fire(runtime.watermark.0, runtime) {}
        })
    }

    fn advance(&mut self, runtime: &mut Runtime<B>) -> Result<()> {
        let ended = runtime.watermark == Watermark::END;
        // Keys can still arrive after the end, but a task with no state finishes once.
        let finishes = ended && (!std::mem::replace(&mut self.finished, true) || size_of::<B::State>() > 0);
        self.caller.run(runtime, |caller, runtime| {
            if (self.event_time || ended) && caller.fire(runtime.watermark.0, runtime) {
                runtime.effects.set_has_more(true);
                return;
            }
            if finishes {
                caller.with_each_key(runtime, B::finish);
                runtime.state.update_all(|_, entry| *entry = Entry::default());
            }
            if ended {
                caller.out.release();
            }
        })
    }

    fn on_event(&mut self, event: Event, runtime: &mut Runtime<B>) -> Result<()> {
        if matches!(event, Event::Settle) {
            self.caller.run(runtime, |caller, _| caller.out.release())
        } else {
            Ok(())
        }
    }

    fn poll(&mut self, runtime: &mut Runtime<B>) -> Result<Option<Duration>> {
        let now = Instant::now();
        if let Some(Tick { every, next }) = &mut self.tick
            && *next <= now
        {
            self.caller.run(runtime, |caller, runtime| caller.with_each_key(runtime, B::on_tick))?;
            // A tick that took long must leave time for rows.
            *next = (*next + *every).max(Instant::now() + *every / 2);
        }
        let clock = Time::now().0;
        let next_timer = |runtime: &Runtime<B>| runtime.state.next_timer().filter(|_| !self.event_time);
        if next_timer(runtime).is_some_and(|time| time <= clock) {
            self.caller.run(runtime, |caller, runtime| _ = caller.fire(clock, runtime))?;
        }
        let timer = next_timer(runtime).map(|time| Duration::from_micros(time.abs_diff(clock)));
        Ok(self.tick.map(|tick| tick.next - now).into_iter().chain(timer).min())
    }
}
