//! Makes chunks of what a user's spout emits, each with a bookmark from which it can be made again.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use isobar_dataflow::{self as dataflow, Bookmark, Chunk, Reading, Result, Wake};

use super::{RUNTIME, guarded, unpack};
use crate::api::{Declaration, Next, Output, Spout};
use crate::wiring::Wired;

/// How long an idle spout is left alone, and how long a slow one's rows wait for more.
const PAUSE: Duration = Duration::from_millis(5);

pub struct NativeSpout<S: Spout> {
    spout: S,
    position: S::Position,
    out: Output,
    waits: bool,
    chunks: VecDeque<Chunk>,
    /// The calls to repeat after a seek, and how many of their chunks to pass over.
    replay: Option<(usize, usize)>,
    idle_until: Option<Instant>,
    ended: bool,
}

/// A run of calls gives a chunk for each stream. This is the nth of those that so many calls give from a position.
pub(crate) struct Place<P> {
    pub(crate) position: P,
    pub(crate) calls: usize,
    pub(crate) nth: usize,
}

impl<S: Spout> NativeSpout<S> {
    pub fn new(wired: Wired<(S, Declaration)>) -> Result<Self> {
        let (spout, Declaration { waits, .. }, wiring) = unpack(wired);
        let (position, chunks, replay, idle_until, ended) = Default::default();
        Ok(Self { spout, position, out: Output::new(wiring), waits, chunks, replay, idle_until, ended })
    }

    fn fill(&mut self, rows: usize, wake: &Wake) -> std::result::Result<(), String> {
        let (position, enough, started) = (self.position.clone(), self.out.rows + rows, Instant::now());
        let (replay, mut calls, mut next) = (self.replay.take(), 0, Next::More);
        guarded(|| {
            while match replay {
                _ if next == Next::Ended => false,
                Some((wanted, _)) => calls < wanted,
                None if self.waits && calls > 0 && started.elapsed() > PAUSE => false,
                None => next == Next::More && self.out.rows < enough && calls < rows,
            } {
                next = self.spout.next(&mut self.position, &mut self.out)?;
                calls += 1;
            }
            Ok(())
        })?;
        for (nth, batch) in self.out.take()?.into_iter().enumerate().skip(replay.map_or(0, |(_, nth)| nth)) {
            let start = (size_of::<S::Position>() > 0)
                .then(|| Bookmark::new(&Place { position: &position, calls, nth }));
            self.chunks
                .push_back(Chunk { replay: start.map(Bookmark::into_replay), ..Chunk::generated(batch) });
        }
        self.ended = next == Next::Ended;
        if next == Next::Idle {
            let (until, wake) = (*self.idle_until.insert(Instant::now() + PAUSE), wake.clone());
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
        let Place { position, calls, nth } = bookmark.read()?;
        (self.position, self.replay) = (position, Some((calls, nth)));
        Ok(())
    }
}
