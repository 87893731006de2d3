//! Keeps a user's async calls in flight, and emits what they give in the order of their rows.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use isobar_dataflow::{
    Batch, Bolt, Commit, Context, Due, Effects, Emit, Event, Gauge, Result, TaskInfo, Wait, Wake, Watermark,
};
use isobar_types::display::exact_duration;

use super::{RUNTIME, describe_panic};
use crate::api::{AsyncBolt, Declaration, Output, Row};
use crate::error::ComponentError;
use crate::wiring::{Wired, Wiring};

/// A user's [`AsyncBolt`] as one of the runtime's bolts.
pub struct NativeAsync<A> {
    bolt: Arc<A>,
    wiring: Arc<Wiring>,
    concurrency: usize,
    wake: Wake,
    /// Those in flight, in the order of their rows.
    calls: VecDeque<Call>,
}

/// What a call emitted, and how long it took.
struct Answer {
    batches: std::result::Result<Vec<Batch>, ComponentError>,
    took: Duration,
}

struct Call {
    answer: mpsc::Receiver<Answer>,
    /// The task's watermark when its row came, which the output may not pass until it is done.
    watermark: Watermark,
    due: Due,
}

impl<A: AsyncBolt> NativeAsync<A> {
    pub fn new(wired: Wired<(A, Declaration)>) -> Result<Self> {
        let (bolt, _) = wired.properties;
        let wiring = Arc::new(wired.wiring);
        let concurrency = bolt.concurrency().max(1);
        Ok(Self { bolt: bolt.into(), wiring, concurrency, wake: Arc::new(|| {}), calls: VecDeque::new() })
    }

    /// Takes the answers that have come, and waits for more until no more than `max_in_flight` calls are in flight.
    /// The task's load is the share of its calls that are in flight, and not the time that it waits here.
    fn collect(&mut self, max_in_flight: usize, effects: &mut Effects) -> Result<()> {
        while let Some(call) = self.calls.front() {
            let started = Instant::now();
            let answer = if self.calls.len() > max_in_flight {
                call.answer.recv().ok()
            } else {
                call.answer.try_recv().ok()
            };
            let Some(Answer { batches, took }) = answer else { break };
            effects.add_idle(started.elapsed());
            effects.add_occupied(took.div_f64(self.concurrency as f64));
            effects.add_due(call.due);
            effects.batches().extend(batches.map_err(|why| self.wiring.failure(why))?);
            effects.count_written(u64::from(self.wiring.is_last()));
            self.calls.pop_front();
        }
        Ok(())
    }
}

async fn call<A: AsyncBolt>(
    bolt: &A,
    row: Row<'_>,
    mut out: Output,
) -> std::result::Result<Vec<Batch>, ComponentError> {
    out.watermark = row.watermark();
    let guarded = AssertUnwindSafe(async { bolt.process(row, &mut out).await }).catch_unwind();
    match tokio::time::timeout(bolt.timeout(), guarded).await {
        Ok(Ok(outcome)) => outcome.map_err(|error| error.to_string())?,
        Ok(Err(panic)) => return Err(describe_panic(&*panic)),
        Err(_) => {
            return Err(
                format!("a call took longer than its timeout of {}", exact_duration(bolt.timeout())).into()
            );
        }
    }
    out.take()
}

impl<A: AsyncBolt> Bolt for NativeAsync<A> {
    type Entry = ();

    fn open(&mut self, task_info: TaskInfo) -> Result<Option<Gauge>> {
        self.wake = task_info.wake;
        self.wiring.accuracy_value.get_or_init(|| task_info.accuracy_value);
        Ok(None)
    }

    fn process(&mut self, mut batch: Batch, context: &mut Context<()>) -> Result<()> {
        self.wiring.admit(&mut batch)?;
        let batch = Arc::new(batch);
        for at in 0..batch.rows {
            self.collect(self.concurrency - 1, context.effects)?;
            let (sender, answer) = mpsc::sync_channel(1);
            self.calls.push_back(Call { answer, watermark: context.watermark, due: batch.due });
            let bolt = self.bolt.clone();
            let wiring = self.wiring.clone();
            let batch = batch.clone();
            let wake = self.wake.clone();
            RUNTIME.spawn(async move {
                let row = Row { source: &wiring.sources[batch.origin.input], batch: &batch, at };
                let started = Instant::now();
                let batches = call(&*bolt, row, Output::new(wiring.clone())).await;
                let _ = sender.send(Answer { batches, took: started.elapsed() });
                wake();
            });
        }
        Ok(())
    }

    fn poll(&mut self, context: &mut Context<()>) -> Result<Option<Duration>> {
        self.collect(usize::MAX, context.effects).map(|()| None)
    }

    fn on_event(&mut self, event: Event, context: &mut Context<()>) -> Result<()> {
        if matches!(event, Event::Settle) { self.collect(0, context.effects) } else { Ok(()) }
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        self.calls.front().map_or(input, |call| call.watermark)
    }
}
