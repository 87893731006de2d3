//! Makes chunks of what a user's spout emits, each with a bookmark from which it can be made again.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use isobar_dataflow::{self as dataflow, Bookmark, Chunk, Reading, Result, SplitOrder, SplitSet, Wake};
use serde::Deserialize;

use super::{RUNTIME, guarded};
use crate::api::{Declaration, Next, Output, Spout};
use crate::error::ComponentError;
use crate::wiring::Wired;

/// How long an idle spout is left alone, and how long a slow one's rows wait for more.
const PAUSE: Duration = Duration::from_millis(5);

/// A user's [`Spout`] as one of the runtime's.
pub struct NativeSpout<S: Spout> {
    spout: S,
    position: S::Position,
    out: Output,
    waits: bool,
    chunks: VecDeque<Chunk>,
    /// Is set by a seek.
    replay: Option<Replay>,
    idle_until: Option<Instant>,
    ended: bool,
}

/// What brings a spout from a bookmark's position to its chunk.
#[derive(Clone, Copy)]
struct Replay {
    calls: usize,
    skipped_chunks: usize,
}

/// A run of calls gives a chunk for each stream. This is the nth of those that so many calls give from a position.
pub(crate) struct ChunkStart<P> {
    pub(crate) position: P,
    pub(crate) calls: usize,
    pub(crate) nth: usize,
}

impl<S: Spout> NativeSpout<S> {
    /// The user's spout, or a copy of it for each of its splits. `parameters` are its wired properties.
    pub fn open(parameters: serde_json::Value) -> Result<Box<dyn dataflow::Spout>> {
        let wire = move || {
            Wired::<(S, Declaration)>::deserialize(&parameters)
                .map_err(|error| format!("the parameters of '{}' are wrong: {error}", S::CLASS))
        };
        let wired = wire()?;
        let Some(count) = wired.properties.1.splits else { return Ok(Box::new(Self::new(wired))) };
        Ok(Box::new(SplitSet::new(count, SplitOrder::SideBySide, move |split| {
            let mut own = Self::new(wire()?);
            own.spout.assign(split);
            Ok(Box::new(own))
        })))
    }

    fn new(wired: Wired<(S, Declaration)>) -> Self {
        let (spout, Declaration { waits, .. }) = wired.properties;
        Self {
            spout,
            position: Default::default(),
            out: Output::new(wired.wiring.into()),
            waits,
            chunks: VecDeque::new(),
            replay: None,
            idle_until: None,
            ended: false,
        }
    }

    /// Calls the spout until it has emitted about so many rows, and queues them as chunks.
    fn fill(&mut self, rows: usize, wake: &Wake) -> std::result::Result<(), ComponentError> {
        let position = self.position.clone();
        let enough = self.out.rows + rows;
        let started = Instant::now();
        let replay = self.replay.take();
        let mut calls = 0;
        let mut next = Next::More;
        guarded(|| {
            while next != Next::Ended {
                let wants_more = match replay {
                    Some(replay) => calls < replay.calls,
                    None if self.waits && calls > 0 && started.elapsed() > PAUSE => false,
                    None => next == Next::More && self.out.rows < enough && calls < rows,
                };
                if !wants_more {
                    break;
                }
                next = self.spout.next(&mut self.position, &mut self.out)?;
                calls += 1;
            }
            Ok(())
        })?;
        let skipped = replay.map_or(0, |replay| replay.skipped_chunks);
        for (nth, batch) in self.out.take()?.into_iter().enumerate().skip(skipped) {
            let start = (size_of::<S::Position>() > 0)
                .then(|| Bookmark::new(&ChunkStart { position: &position, calls, nth }));
            self.chunks
                .push_back(Chunk { replay: start.map(Bookmark::into_replay), ..Chunk::generated(batch) });
        }
        self.ended = next == Next::Ended;
        if next == Next::Idle {
            let until = Instant::now() + PAUSE;
            self.idle_until = Some(until);
            let wake = wake.clone();
            RUNTIME.spawn(async move {
                tokio::time::sleep_until(until.into()).await;
                wake();
            });
        } else if self.chunks.is_empty() {
            wake();
        }
        Ok(())
    }
}

impl<S: Spout> dataflow::Spout for NativeSpout<S> {
    fn read(&mut self, rows: usize, wake: &Wake) -> Result<Reading> {
        if self.chunks.is_empty()
            && !self.ended
            && self.idle_until.is_none_or(|until| until <= Instant::now())
        {
            self.fill(rows, wake).map_err(|why| self.out.wiring.failure(why))?;
        }
        Ok(match self.chunks.pop_front() {
            Some(chunk) => Reading::Chunk(Box::new(|| Ok(chunk))),
            None if self.ended => Reading::Ended,
            None => Reading::Waiting,
        })
    }

    fn seek(&mut self, bookmark: &Bookmark) -> Result<()> {
        let ChunkStart { position, calls, nth } = bookmark.read()?;
        self.position = position;
        self.replay = Some(Replay { calls, skipped_chunks: nth });
        Ok(())
    }
}
