//! Decodes a spout's chunks, several at once, and gives them back in the order that they were read.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use isobar_dataflow::{Chunk, Decode, Moment, Preview, Reading, Result, Spout, Trace, Transform, Wake};
use parking_lot::Mutex;

use crate::host::guarded;
use crate::task::context::TaskContext;

pub struct Lanes {
    pub spout: Box<dyn Spout>,
    transforms: Arc<[Arc<dyn Transform>]>,
    /// Whether rows take their traces along.
    traces: bool,
    wake: Wake,
    /// How many chunks may be decoding at once. With one, the task decodes in its own turn.
    pub width: usize,
    /// Oldest first.
    pending: VecDeque<Pending>,
    ended: bool,
}

/// A chunk that was read and not yet taken.
struct Pending {
    read_at: Moment,
    /// `None` while it is being decoded.
    slot: Arc<Mutex<Option<Decoded>>>,
}

/// A chunk, and what decoding it cost.
struct Decoded {
    chunk: Result<Chunk>,
    busy: Duration,
    cpu: Duration,
}

pub enum Next {
    /// With the time at which it was read.
    Chunk(Box<Chunk>, Moment),
    Decoding,
    /// The input has nothing now.
    Waiting,
    Ended,
}

impl Lanes {
    pub fn new(spout: Box<dyn Spout>, transforms: Vec<Arc<dyn Transform>>, traces: bool, wake: Wake) -> Self {
        Self {
            spout,
            transforms: transforms.into(),
            traces,
            wake,
            width: 1,
            pending: VecDeque::new(),
            ended: false,
        }
    }

    /// `rows` is how many rows are wanted now.
    pub fn next(&mut self, rows: usize, task: &mut TaskContext) -> Result<Next> {
        if self.width == 1 && self.pending.is_empty() {
            let read_at = task.host.now();
            return Ok(match self.decode_next(rows)? {
                Some(chunk) => Next::Chunk(chunk.into(), read_at),
                None if self.ended => Next::Ended,
                None => Next::Waiting,
            });
        }
        let first = self.pending.pop_front_if(|pending| pending.slot.lock().is_some());
        self.fill(rows, task);
        match first.and_then(|Pending { read_at, slot }| Some((read_at, slot.lock().take()?))) {
            Some((read_at, Decoded { chunk, busy, cpu })) => {
                task.counters.busy += busy;
                task.counters.cpu += cpu;
                Ok(Next::Chunk(chunk?.into(), read_at))
            }
            None if !self.pending.is_empty() => Ok(Next::Decoding),
            None if self.ended => Ok(Next::Ended),
            None => Ok(Next::Waiting),
        }
    }

    /// Decodes on this thread. `None` if the input has nothing now, or has ended.
    pub fn decode_next(&mut self, rows: usize) -> Result<Option<Chunk>> {
        self.read(rows).map(|decode| self.with_transforms(decode)()).transpose()
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Keeps every lane busy, with at most as many finished chunks again waiting their turn.
    fn fill(&mut self, rows: usize, task: &TaskContext) {
        let decoding =
            |lanes: &Self| lanes.pending.iter().filter(|pending| pending.slot.lock().is_none()).count();
        while self.width > 1 && self.pending.len() < 2 * self.width && decoding(self) < self.width {
            let read_at = task.host.now();
            let Some(decode) = self.read(rows) else { return };
            let decode = self.with_transforms(decode);
            let slot = Arc::new(Mutex::new(None));
            self.pending.push_back(Pending { read_at, slot: slot.clone() });
            let host = task.host.clone();
            let wake = self.wake.clone();
            task.host.spawn(Box::new(move || {
                let started = host.now();
                let cpu_before = host.thread_cpu();
                let chunk = guarded(decode);
                let busy = host.now() - started;
                let cpu = host.thread_cpu().saturating_sub(cpu_before);
                *slot.lock() = Some(Decoded { chunk, busy, cpu });
                wake();
            }));
        }
    }

    /// A failure to read takes its place in the order, so that the first fault in the input is the one reported.
    fn read(&mut self, rows: usize) -> Option<Decode> {
        if self.ended {
            return None;
        }
        let reading = self.spout.read(rows, &self.wake);
        self.ended = matches!(reading, Ok(Reading::Ended) | Err(_));
        match reading {
            Ok(Reading::Chunk(decode)) => Some(decode),
            Ok(Reading::Waiting | Reading::Ended) => None,
            Err(error) => Some(Box::new(|| Err(error))),
        }
    }

    /// Adds the rows' traces and computed columns to the work of decoding them.
    fn with_transforms(&self, decode: Decode) -> Decode {
        let transforms = self.transforms.clone();
        let traces = self.traces;
        let apply = move |batch| transforms.iter().try_fold(batch, |batch, transform| transform.apply(batch));
        Box::new(move || {
            let mut chunk = decode()?;
            if chunk.batch.rows == 0 {
                return Ok(chunk);
            }
            chunk.batch.traces = traces.then(|| Trace::column((0..chunk.batch.rows).map(&chunk.locate)));
            if let Ok(batch) = apply(chunk.batch.clone()) {
                return Ok(Chunk { batch, ..chunk });
            }
            // A row whose computed column fails is a bad row, and going row by row shows which it is.
            chunk = chunk
                .reject(|batch, row| apply(batch.slice(row, 1)).err().map(|error| format!(": {error}")))?;
            Ok(Chunk { batch: apply(chunk.batch)?, ..chunk })
        })
    }

    /// The spout's previews, with the computed columns in their rows.
    pub fn preview(&self, first: usize) -> impl Iterator<Item = Preview> {
        self.spout.preview(first).into_iter().map(|preview| match preview {
            Preview::Start(decode) => Preview::Start(self.with_transforms(decode)),
            other => other,
        })
    }
}
