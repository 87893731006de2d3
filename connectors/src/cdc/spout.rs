//! The spout of a captured table: it turns the follower's pieces into columns.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, TryRecvError};

use isobar_dataflow::{
    Batch, Bookmark, Chunk, Error, Gauge, Reading, Result, RowKind, Spout, SpoutEvent, TaskInfo, Trace, Wake,
};
use isobar_types::{Type, Value, column, json, text};

use super::follower::{Follower, Orders};
use super::place::{Piece, Place, Snapshot};
use super::row::Row;
use super::{Capture, Captured, Cursor, Output, Startup};
use crate::format::Records;

/// How many pieces the follower may be ahead.
const QUEUED_PIECES: usize = 4;

pub struct CaptureSpout {
    capture: Arc<dyn Capture>,
    task_info: TaskInfo,
    start: Place,
    orders: Arc<Orders>,
    /// Set by the first read.
    pieces: Option<Receiver<Result<Piece>>>,
}

impl CaptureSpout {
    pub fn new(capture: impl Capture) -> Self {
        let table = capture.table();
        let snapshot =
            if table.startup == Startup::Log { Snapshot::Skipped } else { Snapshot::After(Cursor::new()) };
        let columns = table.columns.iter().map(|column| column.name.clone()).collect();
        Self {
            start: Place { log: None, passed: 0, snapshot, columns },
            capture: Arc::new(capture),
            task_info: TaskInfo::default(),
            orders: Arc::default(),
            pieces: None,
        }
    }

    fn begin(&self) -> Receiver<Result<Piece>> {
        let (pieces, receiver) = mpsc::sync_channel(QUEUED_PIECES);
        let follower = Follower {
            capture: self.capture.clone(),
            task_info: self.task_info.clone(),
            orders: self.orders.clone(),
            pieces,
            place: self.start.clone(),
        };
        std::thread::spawn(move || follower.run());
        receiver
    }

    fn stop(&self) {
        self.orders.is_over.store(true, Ordering::Relaxed);
    }
}

impl Spout for CaptureSpout {
    fn open(&mut self, task_info: TaskInfo) -> Option<Gauge> {
        self.task_info = task_info;
        None
    }

    /// A job that has been edited to read another column needs it of every row.
    fn seek(&mut self, bookmark: &Bookmark) -> Result<()> {
        let mut saved: Place = bookmark.read()?;
        if !self.start.columns.iter().all(|name| saved.columns.contains(name)) {
            saved.restart_snapshot();
        }
        self.start = Place { columns: self.start.columns.clone(), ..saved };
        Ok(())
    }

    fn read(&mut self, _: usize, _: &Wake) -> Result<Reading> {
        let pieces = self.pieces.take().unwrap_or_else(|| self.begin());
        let piece = match self.pieces.insert(pieces).try_recv() {
            Ok(piece) => piece?,
            Err(TryRecvError::Empty) => return Ok(Reading::Waiting),
            Err(TryRecvError::Disconnected) if self.capture.table().startup == Startup::Snapshot => {
                return Ok(Reading::Ended);
            }
            Err(TryRecvError::Disconnected) => {
                return Err(Error::from_panic(&"the reader of a log has stopped"));
            }
        };
        let capture = self.capture.clone();
        Ok(Reading::Chunk(Box::new(move || Ok(into_chunk(capture, Arc::new(piece))))))
    }

    fn on_event(&mut self, event: SpoutEvent) {
        if matches!(event, SpoutEvent::Halt) {
            self.stop();
        }
    }

    fn confirm(&mut self, covered: &[Bookmark]) {
        if let Some(Ok(Place { log, .. })) = covered.first().map(Bookmark::read) {
            *self.orders.confirmed.lock() = log;
        }
    }

    fn discard(&mut self) {
        self.pieces = None;
        if self.orders.has_log.load(Ordering::Relaxed)
            && let Err(error) = self.capture.tear_down()
        {
            tracing::warn!(
                "The capture of {} cannot be cleared away: {}.",
                self.capture.table().name,
                error.masked()
            );
        }
    }

    fn is_live(&self) -> bool {
        true
    }
}

impl Drop for CaptureSpout {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A row that cannot be read is a bad row, and its key is deleted, so that no earlier version stands in for it.
fn into_chunk(capture: Arc<dyn Capture>, piece: Arc<Piece>) -> Chunk {
    let table = capture.table();
    let mut records = Records::default();
    let mut rows = Vec::with_capacity(piece.changes.len());
    for (number, change) in (0..).zip(&piece.changes) {
        let problem = change.added.as_ref().and_then(|row| row.problem.clone());
        let kind = if problem.is_some() { RowKind::Delete } else { RowKind::Insert };
        rows.extend(change.removed.iter().map(|row| (RowKind::Delete, row, change.time)));
        rows.extend(change.added.iter().map(|row| (kind, row, change.time)));
        records.numbers.resize(rows.len(), number);
        records.problems.extend(problem.map(|problem| (number, problem)));
    }
    let column = |output: &Output| match output {
        Output::Column(at) => {
            column::build(&table.columns[*at].kind, rows.iter().map(|(_, row, _)| &row.values[*at]))
        }
        Output::Constant(name) => column::repeat(&Type::String, &name.as_str().into(), rows.len()),
        Output::Time(precision) => {
            let kind = Type::Timestamp(*precision);
            let times = rows.iter().map(|(.., time)| {
                Value::from(Value::from(*time).nanos().and_then(|nanos| kind.time_at(nanos)))
            });
            column::build(&kind, times)
        }
    };
    let batch = Batch::new(table.outputs.iter().map(column).collect(), rows.len());
    records.batch = Batch { kinds: Some(rows.iter().map(|(kind, ..)| *kind).collect()), ..batch };
    let traced = piece.clone();
    let chunk = records.into_chunk(piece.changes.len(), move |at| {
        traced.changes[at].rows().last().map(|row| trace(capture.table(), row)).unwrap_or_default()
    });
    let replay = move |released: u64| (Bookmark::new(&piece.place_after(released as usize)), 0);
    Chunk { replay: Some(Box::new(replay)), ..chunk }
}

fn trace(table: &Captured, row: &Row) -> Trace {
    let mut position = format!("{}, the row with", table.name);
    for at in &table.key {
        position += &format!(" {} ", table.columns[*at].name);
        text::write_result(&table.columns[*at].kind, &row.values[*at], &mut position);
    }
    let mut payload = String::new();
    json::write_object(&table.columns, row.values.iter().map(Value::borrowed), &mut payload);
    Trace { position, payload: payload.into_bytes() }
}
