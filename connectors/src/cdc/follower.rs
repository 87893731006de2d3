//! Joins a snapshot to the log, with no lock and no long transaction.
//!
//! The log is read from the start, and the table is copied in rounds between its transactions. A round reads some
//! ranges of keys and holds their rows. It then reads the log up to where that ends by now, and leaves out each row whose
//! key came by, since the log has said what became of it. The rest are as the table has them at that place in the log. So
//! no key misses a change or goes back to an earlier value, and only the database ever orders keys.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, TrySendError};
use std::thread;
use std::time::{Duration, Instant};

use isobar_dataflow::{Bookmark, Error, Lag, Result, TaskInfo};
use parking_lot::Mutex;

use super::place::{Piece, Place, Snapshot};
use super::row::{Change, Row};
use super::{Capture, Copier, Cursor, Event, Log, PATIENCE, Progress, Startup};

const PIECE_CHANGES: usize = 4096;
const PIECE_BYTES: usize = 4 << 20;
/// How often the log is tended, and a place that has moved with no changes is sent.
const TEND_INTERVAL: Duration = Duration::from_millis(500);
/// How long it sleeps while it waits for the job or for a query.
const PAUSE: Duration = Duration::from_millis(2);

/// What the spout tells the follower's thread.
#[derive(Default)]
pub struct Orders {
    /// The position in the log that a complete checkpoint covers.
    pub confirmed: Mutex<Option<Bookmark>>,
    pub is_over: AtomicBool,
    /// The follower has opened the log, so whatever keeps that on the server is this job's.
    pub has_log: AtomicBool,
}

pub struct Follower {
    pub capture: Arc<dyn Capture>,
    pub task_info: TaskInfo,
    pub orders: Arc<Orders>,
    pub pieces: SyncSender<Result<Piece>>,
    /// The end of the last piece that was sent.
    pub place: Place,
}

/// The follower, for as long as its connections last.
struct Attempt<'a> {
    follower: &'a mut Follower,
    log: Option<Box<dyn Log>>,
    /// Those that have been read and not sent, with their size and the time of the first.
    changes: Vec<Change>,
    bytes: usize,
    oldest: Instant,
    /// How many changes the log has given since its position, and how many more were released by an earlier attempt.
    since_commit: u64,
    to_pass: u64,
    /// All that the log has given.
    count: u64,
    tended_at: Instant,
    /// How much of the log was unread at first.
    backfill: Option<u64>,
    /// Whether the snapshot has been restarted during this round.
    is_restarted: bool,
}

impl Follower {
    /// Returns once the spout has no more use for it, or a snapshot with no log has ended.
    pub fn run(mut self) {
        let status = self.task_info.service_status.clone();
        let attempt = || Attempt::open(&mut self)?.run();
        // Nothing joins this thread, so a panic would pass for a snapshot's end.
        if let Err(error) = Error::catching(|| status.retry_while_unavailable(attempt)) {
            let _ = self.pieces.send(Err(error));
        }
        let wake = self.task_info.wake.clone();
        drop(self);
        wake();
    }

    fn check_wanted(&self) -> Result<()> {
        if self.orders.is_over.load(Ordering::Relaxed) { Err(Error::OutputClosed) } else { Ok(()) }
    }
}

impl<'a> Attempt<'a> {
    fn open(follower: &'a mut Follower) -> Result<Self> {
        follower.check_wanted()?;
        let has_log = follower.capture.table().startup != Startup::Snapshot;
        let log = has_log.then(|| follower.capture.open_log(follower.place.log.as_ref())).transpose()?;
        follower.orders.has_log.store(has_log, Ordering::Relaxed);
        if log.as_ref().is_some_and(|log| !log.has_same_order()) {
            follower.place.passed = 0;
        }
        Ok(Self {
            to_pass: follower.place.passed,
            follower,
            log,
            changes: Vec::new(),
            bytes: 0,
            oldest: Instant::now(),
            since_commit: 0,
            count: 0,
            tended_at: Instant::now(),
            backfill: None,
            is_restarted: false,
        })
    }

    fn run(mut self) -> Result<()> {
        self.tend()?;
        self.flush()?;
        let mut copiers = Vec::new();
        loop {
            match self.follower.place.snapshot.clone() {
                Snapshot::After(start) => self.copy_round(start, &mut copiers)?,
                _ if self.log.is_none() => return Ok(()),
                _ => {
                    copiers.clear();
                    self.read_log(None)?;
                }
            }
        }
    }

    /// Takes one event. The keys that it changes are added to `touched`.
    fn read_log(&mut self, touched: Option<&mut HashSet<Vec<u8>>>) -> Result<()> {
        let Some(log) = &mut self.log else { return Ok(()) };
        let event = log.next(self.follower.place.snapshot == Snapshot::Done)?;
        let is_idle = matches!(event, Event::Idle);
        match event {
            Event::Change(change) => {
                self.since_commit += 1;
                self.count += 1;
                if let Some(touched) = touched {
                    touched.extend(change.rows().map(|row| row.key(self.follower.capture.table())));
                }
                self.keep(change);
            }
            Event::Commit => self.since_commit = 0,
            Event::Idle => {}
        }
        let now = Instant::now();
        let is_ripe = !self.changes.is_empty() && (is_idle || now - self.oldest > PATIENCE);
        let is_due = now - self.tended_at > TEND_INTERVAL;
        if is_due {
            self.tend()?;
        }
        if is_due || is_ripe || self.changes.len() >= PIECE_CHANGES || self.bytes >= PIECE_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    fn keep(&mut self, change: Change) {
        if self.to_pass > 0 {
            self.to_pass -= 1;
            return;
        }
        if self.changes.is_empty() {
            self.oldest = Instant::now();
        }
        self.bytes += change.bytes();
        self.changes.push(change);
    }

    /// Sends what has been read of the log, if there is anything new.
    fn flush(&mut self) -> Result<()> {
        let Some(log) = &mut self.log else { return Ok(()) };
        let start = self.follower.place.clone();
        let mut end =
            Place { log: Some(log.position()), passed: self.since_commit + self.to_pass, ..start.clone() };
        if log.take_rewrite() {
            let name = &self.follower.capture.table().name;
            let outcome = match start.snapshot {
                Snapshot::Skipped => "'latest-offset' does not read them again",
                _ => "they are read again",
            };
            tracing::warn!(
                "The rows of {name} may have been rewritten or added to outside its log; {outcome}."
            );
            end.restart_snapshot();
            self.is_restarted = true;
        }
        if self.changes.is_empty() && end.log == start.log && end.snapshot == start.snapshot {
            return Ok(());
        }
        self.bytes = 0;
        let changes = std::mem::take(&mut self.changes);
        self.send(Piece { start, changes, cursors: Vec::new(), end })
    }

    fn copy_round(&mut self, start: Cursor, copiers: &mut Vec<Box<dyn Copier>>) -> Result<()> {
        self.is_restarted = false;
        while !self.log.as_mut().map_or(Ok(true), |log| log.is_visible())? {
            self.pause()?;
        }
        let ranges = self.read_ranges(start, copiers)?;
        let mut touched = HashSet::new();
        self.log.as_mut().map_or(Ok(()), |log| log.mark_end())?;
        while self
            .log
            .as_ref()
            .is_some_and(|log| !log.has_reached_mark() || self.since_commit + self.to_pass > 0)
        {
            self.read_log(Some(&mut touched))?;
        }
        self.flush()?;
        if self.is_restarted {
            return Ok(());
        }
        for (last, mut rows) in ranges {
            let table = self.follower.capture.table();
            rows.retain(|(_, row)| touched.is_empty() || !touched.contains(&row.key(table)));
            let added = |(cursor, row)| (cursor, Change { added: Some(row), ..Change::default() });
            let (cursors, changes) = rows.into_iter().map(added).unzip();
            let start = self.follower.place.clone();
            let snapshot = if last.is_empty() { Snapshot::Done } else { Snapshot::After(last) };
            self.send(Piece { end: Place { snapshot, ..start.clone() }, start, changes, cursors })?;
        }
        Ok(())
    }

    /// Reads the next ranges side by side. Gives the end and the rows of each.
    fn read_ranges(&mut self, start: Cursor, copiers: &mut Vec<Box<dyn Copier>>) -> Result<Vec<CopiedRange>> {
        let capture = self.follower.capture.clone();
        let mut bounds = vec![start];
        for at in 0..capture.table().connections {
            if at == copiers.len() {
                copiers.push(capture.open_copier()?);
            }
            bounds.push(copiers[at].skip(&bounds[at], capture.table().chunk_rows)?);
            if bounds[at + 1].is_empty() {
                break;
            }
        }
        thread::scope(|scope| {
            let reads = Vec::from_iter(copiers.iter_mut().zip(bounds.windows(2)).map(|(copier, range)| {
                scope.spawn(move || Ok((range[1].clone(), copier.copy(&range[0], &range[1])?)))
            }));
            while !reads.iter().all(|read| read.is_finished()) {
                self.pause()?;
            }
            reads.into_iter().map(|read| read.join().map_err(|panic| Error::from_panic(&*panic))?).collect()
        })
    }

    fn send(&mut self, piece: Piece) -> Result<()> {
        let end = piece.end.clone();
        let mut unsent = Ok(piece);
        while let Err(TrySendError::Full(back) | TrySendError::Disconnected(back)) =
            self.follower.pieces.try_send(unsent)
        {
            unsent = back;
            self.pause()?;
        }
        self.follower.place = end;
        self.follower.task_info.service_status.set_trouble(None);
        (self.follower.task_info.wake)();
        Ok(())
    }

    /// Waits a moment, and keeps the log's connection alive.
    fn pause(&mut self) -> Result<()> {
        thread::sleep(PAUSE);
        if self.tended_at.elapsed() > TEND_INTERVAL { self.tend() } else { self.follower.check_wanted() }
    }

    /// Tends the log, and reports the lag. What is unread is taken to be as rich in changes as what was read.
    fn tend(&mut self) -> Result<()> {
        self.follower.check_wanted()?;
        let Some(log) = &mut self.log else { return Ok(()) };
        let confirmed = self.follower.orders.confirmed.lock().clone();
        let Progress { read, unread, held_bytes } = log.tend(confirmed.as_ref())?;
        self.tended_at = Instant::now();
        let is_copying = matches!(self.follower.place.snapshot, Snapshot::After(_));
        let to_copy = if is_copying { self.follower.capture.table().chunk_rows as u64 } else { 0 };
        let rows = to_copy + (unread as f64 * self.count as f64 / read.max(1) as f64) as u64;
        let backfill = read < *self.backfill.get_or_insert(unread) || is_copying;
        let status = &self.follower.task_info.service_status;
        status.set_trouble(None);
        status.set_lag(Lag { rows, backfill, held_bytes });
        Ok(())
    }
}

type CopiedRange = (Cursor, Vec<(Cursor, Row)>);
