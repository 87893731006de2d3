//! What differs between databases: each has a [`Reader`] and a [`Writer`].

use arrow::array::ArrayRef;
use isobar_dataflow::{Batch, ColumnFilter, Lineage, Result};
use isobar_security::{Sandbox, secrets};
use serde::{Deserialize, Serialize};

use super::Parameters;
use super::options::{DRIVER, PASSWORD, RETRY_TIMEOUT, URL, USER};
use super::scan::Page;
use super::scan::position::Position;
use crate::buffered_sink::Epoch;
#[cfg(feature = "mysql")]
use crate::mysql;
use crate::{Options, Planned, postgres};

/// Where a table's database is, and who connects to it, with the secrets still unread.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub url: String,
    pub user: Option<String>,
    pub password: Option<String>,
}

impl Address {
    pub fn plan(options: &mut Options) -> Planned<Self> {
        options.get(&RETRY_TIMEOUT)?;
        Ok(Self { url: options.value(&URL)?, user: options.get(&USER)?, password: options.get(&PASSWORD)? })
    }
}

/// A kind of database.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Database {
    #[default]
    Postgres,
    #[cfg(feature = "mysql")]
    MySql,
}

impl Database {
    /// The URL tells, or the driver if the URL is a secret.
    pub fn plan(address: &Address, options: &mut Options) -> Planned<Self> {
        let is_secret = address.url.starts_with(secrets::PREFIX);
        let driver = options.given(&DRIVER).unwrap_or_default();
        let database = match if is_secret { driver } else { &address.url } {
            #[cfg(feature = "mysql")]
            name if name.starts_with("jdbc:mysql:") || name.starts_with("com.mysql.") => Self::MySql,
            _ => Self::Postgres,
        };
        database.check(&address.url, options.sandbox).map_err(|why| options.error(&URL, why))?;
        Ok(database)
    }

    /// Refuses a wrong URL now, unless a secret hides part of it until the job runs.
    pub fn check(self, url: &str, sandbox: Option<&Sandbox>) -> std::result::Result<(), String> {
        match self {
            _ if url.contains(secrets::PREFIX) => Ok(()),
            Self::Postgres => {
                postgres::ConnectionSettings::parse(url, sandbox).map(drop).map_err(|why| why.to_string())
            }
            #[cfg(feature = "mysql")]
            Self::MySql => mysql::ConnectionSettings::parse(url, sandbox).map(drop),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Postgres => "PostgreSQL",
            #[cfg(feature = "mysql")]
            Self::MySql => "MySQL",
        }
    }

    /// Whether it can test the filter, if the column has the usual type.
    pub fn may_apply(self, filter: &ColumnFilter) -> bool {
        /// A longer list costs the database more than it saves.
        const MAX_RANGES: usize = 1000;
        filter.ranges.len() <= MAX_RANGES
            && match self {
                Self::Postgres => postgres::filters::may_apply(filter),
                #[cfg(feature = "mysql")]
                Self::MySql => filter.column.kind.is_integer(),
            }
    }

    pub fn reader(self, table: &Parameters, sandbox: Option<&Sandbox>) -> Result<Box<dyn Reader>> {
        Ok(match self {
            Self::Postgres => Box::new(postgres::Connection::open(table.target(), sandbox)?),
            #[cfg(feature = "mysql")]
            Self::MySql => Box::new(mysql::Connection::open(table.target(), sandbox)?),
        })
    }

    pub fn writer(
        self,
        table: &Parameters,
        role: &WriterRole,
        sandbox: Option<&Sandbox>,
    ) -> Result<Box<dyn Writer>> {
        Ok(match self {
            Self::Postgres => Box::new(postgres::Session::open(table, role, sandbox)?),
            #[cfg(feature = "mysql")]
            Self::MySql => Box::new(mysql::Session::open(table, role, sandbox)?),
        })
    }
}

/// A connection that gives rows as JSON objects.
pub trait Reader: Send {
    /// The table's rows for each of these `rows` of the `probes`, which must equal the columns of `key`.
    fn look_up(
        &mut self,
        table: &Parameters,
        key: &[usize],
        probes: &[ArrayRef],
        rows: &[usize],
    ) -> Result<Vec<Vec<String>>>;

    /// Delivers the rows of one range that come after the position, until there are no more or `deliver` gives false.
    fn scan(
        &mut self,
        table: &Parameters,
        range: usize,
        wanted: &[usize],
        position: &mut Position,
        deliver: &mut dyn FnMut(&mut Position, Page) -> bool,
    ) -> Result<()>;
}

/// In whose name a sink's task writes.
#[derive(Default)]
pub struct WriterRole {
    /// The id of the whole sink's lineage.
    pub sink: String,
    /// That of the task's key group, in this run of the job.
    pub group: Lineage,
    /// Whether its rows could not be written again over themselves.
    pub needs_commit_log: bool,
}

/// How the rows that a sink inserts can concern other writers.
#[derive(Clone, Copy)]
pub struct Constraints {
    /// A foreign key refers to a written column, so another sink's rows may need these to be there first.
    pub is_referenced: bool,
    /// An insert may take a lock that another writer needs.
    pub takes_locks: bool,
    /// Whether a row is taken may depend on rows with other keys, so they must all go in one transaction.
    pub rows_can_meet: bool,
}

/// A connection that changes the table. A row's own fault is [`Error::Failed`](isobar_dataflow::Error::Failed).
pub trait Writer: Send {
    fn constraints(&self) -> Constraints;

    /// Whether it notes each epoch, so that none is committed twice.
    fn has_commit_log(&self) -> bool;

    /// Starts a transaction, once those of the lineage's earlier runs have ended. Gives false if a later run is there.
    fn begin(&mut self) -> Result<bool>;

    /// For a statement that all databases spell alike, such as `COMMIT`.
    fn run(&mut self, statement: &str) -> Result<()>;

    /// Has the transaction check now what it would check as it commits.
    fn check_constraints(&mut self) -> Result<()>;

    /// Inserts the chosen rows or, if the table has a key, upserts them.
    fn add(&mut self, table: &Parameters, rows: &Batch, chosen: &[usize]) -> Result<()>;

    /// Deletes the rows with their keys.
    fn delete(&mut self, table: &Parameters, rows: &Batch, chosen: &[usize]) -> Result<()>;

    /// The number of the last epoch that the commit log has for the lineage, or 0.
    fn last_epoch(&mut self, lineage: &str) -> Result<u64>;

    /// Notes the epoch in the open transaction. Returns false if it has been committed before.
    fn record(&mut self, epoch: &Epoch) -> Result<bool>;
}
