//! A spout that reads a table through once, in a fixed order. It goes on from the last row that it gave.
//!
//! Its `position` keeps that order too. A table that has `ranges` gets one for each.

pub mod position;
pub mod ranges;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};

use isobar_dataflow::SplitOrder;
use isobar_dataflow::SplitSet;
use isobar_dataflow::{
    Bookmark, Chunk, Error, Gauge, Reading, Result, ServiceStatus, Spout, TaskInfo, Trace, Wake,
};
use isobar_security::Sandbox;

use super::Parameters;
use crate::format::{MessageFormat, Payloads};
use position::Position;

/// How many rows a page should have.
pub const PAGE_ROWS: usize = 4096;

/// Some rows as JSON, with what each is ordered by.
#[derive(Default)]
pub struct Page {
    pub payloads: Payloads,
    pub keys: Vec<Vec<Option<String>>>,
}

/// With the position before it.
type Fetched = Result<(Position, Page)>;

/// The spout of the whole table.
pub fn open((table, wanted): (Parameters, Vec<usize>), sandbox: Option<Sandbox>) -> Box<dyn Spout> {
    let count = table.ranges.as_ref().map(|ranges| ranges.count);
    let table = Arc::new(table);
    let scan = move |range| {
        Box::new(Scan::new(table.clone(), range, wanted.clone(), sandbox.clone())) as Box<dyn Spout>
    };
    match count {
        Some(count) => Box::new(SplitSet::new(count, SplitOrder::OneByOne, move |range| Ok(scan(range)))),
        None => scan(0),
    }
}

/// That of one range, or of a table that has none.
struct Scan {
    table: Arc<Parameters>,
    range: usize,
    wanted: Vec<usize>,
    format: Arc<MessageFormat>,
    sandbox: Option<Sandbox>,
    service_status: Arc<ServiceStatus>,
    start: Position,
    /// Set by the first read.
    fetched: Option<Receiver<Fetched>>,
}

impl Scan {
    fn new(table: Arc<Parameters>, range: usize, wanted: Vec<usize>, sandbox: Option<Sandbox>) -> Self {
        let format = MessageFormat::json(table.columns.clone(), wanted.clone()).into();
        Self {
            table,
            range,
            wanted,
            format,
            sandbox,
            service_status: Arc::default(),
            start: Position::default(),
            fetched: None,
        }
    }

    /// Asking the database blocks, so it gets a thread of its own and no executor's.
    fn begin(&self, wake: Wake) -> Receiver<Fetched> {
        let (sender, fetched) = mpsc::sync_channel(2);
        let table = self.table.clone();
        let wanted = self.wanted.clone();
        let sandbox = self.sandbox.clone();
        let service_status = self.service_status.clone();
        let range = self.range;
        let mut passed = self.start.clone();
        std::thread::spawn(move || {
            // The position is kept up to date, so that another try goes on from there.
            let mut deliver = |passed: &mut Position, page: Page| {
                let before = std::mem::replace(passed, passed.after(&page.keys));
                sender.send(Ok((before, page))).inspect(|()| wake()).is_ok()
            };
            let attempt = || {
                let mut reader = table.database.reader(&table, sandbox.as_ref())?;
                service_status.set_trouble(None);
                reader.scan(&table, range, &wanted, &mut passed, &mut deliver)
            };
            // Nothing joins this thread, so a panic would pass for the table's end.
            if let Err(error) = Error::catching(|| service_status.retry_while_unavailable(attempt)) {
                let _ = sender.send(Err(error));
            }
            drop(sender);
            wake();
        });
        fetched
    }
}

impl Spout for Scan {
    fn open(&mut self, task_info: TaskInfo) -> Option<Gauge> {
        self.service_status = task_info.service_status;
        None
    }

    fn seek(&mut self, bookmark: &Bookmark) -> Result<()> {
        self.start = Position::read(bookmark)?;
        Ok(())
    }

    fn read(&mut self, _: usize, wake: &Wake) -> Result<Reading> {
        let fetched = self.fetched.take().unwrap_or_else(|| self.begin(wake.clone()));
        let (before, Page { payloads, keys }) = match self.fetched.insert(fetched).try_recv() {
            Ok(rows) => rows?,
            Err(TryRecvError::Empty) => return Ok(Reading::Waiting),
            Err(TryRecvError::Disconnected) => return Ok(Reading::Ended),
        };
        let name = self.table.name();
        let format = self.format.clone();
        let service_status = self.service_status.clone();
        Ok(Reading::Chunk(Box::new(move || {
            let rows_before = before.rows;
            let chunk = format.decode(&payloads, &service_status)?.into_chunk(keys.len(), move |row| Trace {
                position: format!("{name}, row {}", rows_before + row as u64 + 1),
                payload: payloads.get(row).unwrap_or_default().to_vec(),
            });
            let replay = move |released: u64| (Bookmark::new(&before.after(&keys[..released as usize])), 0);
            Ok(Chunk { replay: Some(Box::new(replay)), ..chunk })
        })))
    }
}
