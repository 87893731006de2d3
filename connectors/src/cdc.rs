//! Change capture: a database's table as a stream of upserts, from a snapshot and from the database's log.
//!
//! A database gives a [`Log`] and a [`Copier`]. The `follower` joins what they read, on a thread of its own, and the
//! `spout` releases it. A `place` says how far they have come, and a `row` is what they read.

mod follower;
pub mod options;
mod place;
pub mod row;
pub mod spout;

use std::time::Duration;

use isobar_dataflow::{Bookmark, Error, Operator, Result, SourcePlan, Splitting, TableSpec};
use isobar_security::secrets;
use isobar_types::{Field, Type};
use serde::{Deserialize, Serialize};

use crate::jdbc::database::{Address, Database};
use crate::jdbc::{self, Target};
use crate::{Options, Planned, table_error};
use row::{Change, Row};

/// How long [`Log::next`] may wait for news.
pub const PATIENCE: Duration = Duration::from_millis(20);

/// A captured table, as its plan has it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Captured {
    /// What messages call it.
    pub name: String,
    pub address: Address,
    /// As a statement would spell it.
    pub table: String,
    /// Those that are read: the wanted ones, and the key.
    pub columns: Vec<Field>,
    /// Positions among those: of the `TIMESTAMP_LTZ`s, of the key, and of what computed columns read.
    pub instants: Vec<usize>,
    pub key: Vec<usize>,
    pub computed_from: Vec<usize>,
    /// What the spout gives.
    outputs: Vec<Output>,
    pub startup: Startup,
    chunk_rows: usize,
    connections: usize,
}

#[derive(Clone, Serialize, Deserialize)]
enum Output {
    Column(usize),
    Constant(String),
    /// When the change was made, with this many digits.
    Time(u8),
}

/// Which of the two sources a job reads.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Startup {
    Both,
    Log,
    Snapshot,
}

/// What only one database knows of a table's name.
pub struct Naming<'a> {
    pub database: Database,
    pub url: String,
    /// As a statement would spell it.
    pub table: String,
    /// Its parts for `METADATA`, by key, from the outermost.
    pub parts: &'a [(&'a str, &'a str)],
}

/// One database's way of capturing a table.
pub trait Capture: Send + Sync + 'static {
    fn table(&self) -> &Captured;

    /// Reads on from a [`Log::position`], or else from now.
    fn open_log(&self, from: Option<&Bookmark>) -> Result<Box<dyn Log>>;

    fn open_copier(&self) -> Result<Box<dyn Copier>>;

    /// Removes what the log has set up in the database.
    fn tear_down(&self) -> Result<()> {
        Ok(())
    }
}

/// The table's committed changes, in order.
pub trait Log {
    /// `is_whole` says that the job has seen every row, so that a value which has not changed may be left out.
    fn next(&mut self, is_whole: bool) -> Result<Event>;

    /// Where the last [`Event::Commit`] was.
    fn position(&self) -> Bookmark;

    /// Whether it gives the changes after the position that it was opened at in the order that they had before.
    fn has_same_order(&self) -> bool {
        true
    }

    /// Whether rows have changed with no entry in the log since this was last asked, so that all must be copied again.
    fn take_rewrite(&mut self) -> bool;

    /// Whether a query would see all the changes so far. A transaction is in the log just before it shows.
    fn is_visible(&mut self) -> Result<bool>;

    /// Notes where the log ends now.
    fn mark_end(&mut self) -> Result<()>;

    /// Whether the position is at that mark or past it.
    fn has_reached_mark(&self) -> bool;

    /// Comes twice a second, even while nothing is read. The database may drop the log up to `confirmed`.
    fn tend(&mut self, confirmed: Option<&Bookmark>) -> Result<Progress>;
}

pub enum Event {
    Change(Change),
    /// The position has moved, past a transaction or past what does not concern the table.
    Commit,
    /// Nothing has come for a while.
    Idle,
}

/// How much of the log has been read since it was opened, and how much is left, in any one unit.
pub struct Progress {
    pub read: u64,
    pub unread: u64,
    /// What the database keeps for this job alone.
    pub held_bytes: Option<u64>,
}

/// A row's place in the order of the key, in the database's own terms. An empty one is before the first row as a
/// start, and after the last as an end.
pub type Cursor = Vec<String>;

/// A connection that reads the table a range at a time. Each read is a short transaction of its own.
pub trait Copier: Send {
    /// The place of the row that comes so many `rows` after `start`, or an empty one if there are fewer.
    fn skip(&mut self, start: &Cursor, rows: usize) -> Result<Cursor>;

    /// The rows after `start`, up to and with that at `end`, in order.
    fn copy(&mut self, start: &Cursor, end: &Cursor) -> Result<Vec<(Cursor, Row)>>;
}

impl Captured {
    pub fn plan(table: &TableSpec, wanted: &[usize], naming: Naming, options: &mut Options) -> Planned<Self> {
        if table.key.is_empty() {
            return Err(table_error(
                "a captured table needs its key; declare its PRIMARY KEY (…) NOT ENFORCED",
            ));
        }
        naming.database.check(&naming.url, options.sandbox).map_err(table_error)?;
        let is_read =
            |at: &usize| table.key.contains(at) || (wanted.contains(at) && !table.metadata.contains_key(at));
        let read = Vec::from_iter((0..table.columns.len()).filter(is_read));
        let output = |at: &usize| {
            let Some(metadata) = table.metadata.get(at) else {
                return Ok(Output::Column(read.partition_point(|other| other < at)));
            };
            let Field { name, kind } = &table.columns[*at];
            match (naming.parts.iter().find(|(key, _)| *key == metadata.key), kind) {
                (Some((_, part)), Type::String) => Ok(Output::Constant((*part).to_owned())),
                (None, Type::Timestamp(precision)) if metadata.key == "op_ts" => Ok(Output::Time(*precision)),
                _ => Err(table_error(format!(
                    "there is no METADATA '{}' of {kind} for `{name}`; there are op_ts, a TIMESTAMP_LTZ(3), and the STRINGs {}",
                    metadata.key,
                    Vec::from_iter(naming.parts.iter().map(|(key, _)| *key)).join(", ")
                ))),
            }
        };
        options.claim_metadata();
        let selected = table.select(&read);
        let path = Vec::from_iter(naming.parts.iter().map(|(_, part)| *part)).join(".");
        Ok(Self {
            name: format!("the {} table {path}", naming.database.name()),
            outputs: wanted.iter().map(output).collect::<Planned<_>>()?,
            address: Address {
                url: naming.url,
                user: Some(options.value(&options::USER)?),
                password: options.get(&options::PASSWORD)?,
            },
            table: naming.table,
            instants: jdbc::instants(&selected),
            columns: selected.columns,
            key: selected.key,
            computed_from: selected.computed_from,
            startup: match (options.value(&options::STARTUP)?, options.value(&options::SNAPSHOT_MODE)?) {
                (Startup::Both, startup) | (startup, _) => startup,
            },
            chunk_rows: options.value(&options::CHUNK_ROWS)?,
            connections: options.value(&options::CONNECTIONS)?,
        })
    }

    /// Refuses a column of a type that the database's log cannot give.
    pub fn check_types(&self, can_read: impl Fn(&Type) -> bool) -> Planned<()> {
        match self.columns.iter().find(|column| !can_read(&column.kind)) {
            Some(Field { name, kind }) => {
                Err(table_error(format!("`{name}` cannot be captured as {kind}; declare it STRING")))
            }
            None => Ok(()),
        }
    }

    pub fn source_plan(&self, operator: Operator) -> SourcePlan {
        let description = match self.startup {
            Startup::Both => "read a snapshot and the changes of",
            Startup::Log => "read the changes of",
            Startup::Snapshot => "read a snapshot of",
        };
        let is_bounded = self.startup == Startup::Snapshot;
        SourcePlan {
            operator,
            description: format!("{description} {}", self.name),
            identity: format!("the {} of {}", if is_bounded { "snapshot" } else { "changes" }, self.name)
                .into(),
            bounded: is_bounded,
            backlogged: is_bounded,
            exclusive: None,
            splitting: Splitting::None,
        }
    }

    pub fn target(&self) -> Target<'_> {
        Target {
            address: &self.address,
            table: &self.table,
            columns: &self.columns,
            instants: &self.instants,
        }
    }

    /// Says why the table cannot be captured as it is.
    pub fn refusal(&self, why: &str) -> Error {
        Error::Final(format!("cannot capture {}: {why}", self.name))
    }

    /// Says what has made the job's rows differ from the table's for good.
    pub fn gap(&self, what: &str) -> Error {
        Error::Final(format!(
            "the job has lost track of {}: {what}; start it afresh, with an empty table to write to",
            self.name
        ))
    }
}

/// `HOST:PORT/DATABASE`, as a URL has them. Secrets stay as their names.
pub fn location(host: &str, port: u16, database: &str) -> String {
    let host =
        if host.contains(':') && !host.starts_with('[') { format!("[{host}]") } else { host.to_owned() };
    if database.contains(secrets::PREFIX) {
        return format!("{host}:{port}/{database}");
    }
    format!(
        "{host}:{port}/{}",
        percent_encoding::utf8_percent_encode(database, percent_encoding::NON_ALPHANUMERIC)
    )
}

/// The query of a URL, from the parameters that have a value.
pub fn url_query<const N: usize>(parameters: [(&str, Option<String>); N]) -> String {
    let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}
