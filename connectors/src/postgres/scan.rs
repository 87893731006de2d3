//! A spout that reads a table through once. It goes in a fixed order, so that a count of rows is a place in it.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};

use isobar_dataflow::{Bookmark, Gauge, Reading, Result, Sandbox, Site, Spout, Trace, Vitals, Wake};

use super::Parameters;
use super::connection::Connection;
use crate::format::{MessageFormat, Payloads};

const FETCH_ROWS: i32 = 4096;

/// Some rows as JSON, with the number of rows before them.
type Fetched = Result<(u64, Payloads)>;

pub struct Scan {
    table: Arc<Parameters>,
    wanted: Vec<usize>,
    format: Arc<MessageFormat>,
    sandbox: Option<Sandbox>,
    vitals: Arc<Vitals>,
    start: u64,
    /// Set by the first read.
    fetched: Option<Receiver<Fetched>>,
}

impl Scan {
    pub fn new((table, wanted): (Parameters, Vec<usize>), sandbox: Option<Sandbox>) -> Self {
        let format = MessageFormat::json(table.columns.clone(), wanted.clone()).into();
        Self { table: table.into(), wanted, format, sandbox, vitals: Arc::default(), start: 0, fetched: None }
    }

    /// Asking the database blocks, so it gets a thread of its own and no executor's.
    fn begin(&self, wake: Wake) -> Receiver<Fetched> {
        let (sender, fetched) = mpsc::sync_channel(2);
        let (table, wanted, sandbox, vitals) =
            (self.table.clone(), self.wanted.clone(), self.sandbox.clone(), self.vitals.clone());
        let mut passed = self.start;
        std::thread::spawn(move || {
            let read = vitals.persist(|| {
                let connection = Connection::open(&table, sandbox.as_ref())?;
                vitals.set_trouble(None);
                fetch(connection, &table, &wanted, &mut passed, &sender, &wake)
            });
            let _ = read.map_err(|error| sender.send(Err(error)));
            drop(sender);
            wake();
        });
        fetched
    }
}

fn fetch(
    mut connection: Connection,
    table: &Parameters,
    wanted: &[usize],
    passed: &mut u64,
    sender: &SyncSender<Fetched>,
    wake: &Wake,
) -> Result<()> {
    let key = Vec::from_iter(table.key.iter().map(|at| format!("t.{}", connection.columns[*at].name)));
    let (row, order) = (
        connection.as_json(&table.columns, wanted),
        if key.is_empty() { "1".into() } else { key.join(", ") },
    );
    let query = format!("SELECT {row} FROM {} t ORDER BY {order} OFFSET $1", connection.table);
    let judge = |error| connection.server.judge(&error);
    let mut transaction = connection.client.transaction().map_err(judge)?;
    let portal = transaction.bind(&query, &[&(*passed as i64)]).map_err(judge)?;
    loop {
        let (rows, mut payloads) =
            (transaction.query_portal(&portal, FETCH_ROWS).map_err(judge)?, Payloads::default());
        rows.iter().for_each(|row| payloads.push(Some(row.get::<_, &str>(0).as_bytes())));
        if rows.is_empty() || sender.send(Ok((*passed, payloads))).is_err() {
            return Ok(());
        }
        *passed += rows.len() as u64;
        wake();
    }
}

impl Spout for Scan {
    fn open(&mut self, site: Site) -> Option<Gauge> {
        self.vitals = site.vitals;
        None
    }

    fn seek(&mut self, bookmark: &Bookmark) -> Result<()> {
        bookmark.read().map(|start| self.start = start)
    }

    fn read(&mut self, _: usize, wake: &Wake) -> Result<Reading> {
        let fetched = self.fetched.take().unwrap_or_else(|| self.begin(wake.clone()));
        let (before, payloads) = match self.fetched.insert(fetched).try_recv() {
            Ok(rows) => rows?,
            Err(TryRecvError::Empty) => return Ok(Reading::Waiting),
            Err(TryRecvError::Disconnected) => return Ok(Reading::Ended),
        };
        let (name, format, vitals) = (self.table.name(), self.format.clone(), self.vitals.clone());
        Ok(Reading::Chunk(Box::new(move || {
            let chunk = format.decode(&payloads, &vitals)?.into_chunk(move |row| Trace {
                position: format!("{name}, row {}", before + row as u64 + 1),
                payload: payloads.get(row).unwrap_or_default().to_vec(),
            });
            Ok(chunk.starting_at(&before))
        })))
    }
}
