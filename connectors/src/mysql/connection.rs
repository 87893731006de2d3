//! A connection that knows its table, and from the server's errors to ours.

use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::{Error, Result};
use isobar_security::Sandbox;
use isobar_types::{Field, Zone, nearest};
use mysql::prelude::{FromRow, Queryable};
use mysql::{Conn, DriverError, MySqlError};

use super::address::ConnectionSettings;
use super::column::{Column, Definition};
use super::tokens::{quote, table_name, tokens};
use crate::jdbc::Target;

/// A value that does not fit is refused, a zero is no request for the next number, and a slow job is waited for.
pub const SETTINGS: &str =
    "SET NAMES utf8mb4, time_zone = '+00:00', net_write_timeout = 31536000, autocommit = 1,
    sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_BACKSLASH_ESCAPES'";
const COLUMNS: &str = "
    SELECT table_schema, table_name, column_name, data_type, column_type, character_set_name, collation_name
    FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position";
const UNIQUE_INDEXES: &str = "
    SELECT index_name, IF(sub_part IS NULL, column_name, NULL) FROM information_schema.statistics
    WHERE table_schema = ? AND table_name = ? AND non_unique = 0 ORDER BY index_name, seq_in_index";

/// The server may have closed a connection that was idle for longer than this.
const MAX_IDLE: Duration = Duration::from_millis(500);

/// One session, and what the catalog says of the table.
pub struct Connection {
    conn: Conn,
    pub settings: ConnectionSettings,
    used_at: Instant,
    /// As the catalog spells them.
    pub database: String,
    pub name: String,
    /// Both, quoted.
    pub table: String,
    /// Of all the table's columns, in order.
    pub definitions: Vec<Definition>,
    /// One for each that the job's table declares.
    pub columns: Vec<Column>,
}

/// A unique index. It has `None` for an expression, or for a part of a column.
pub struct Index {
    pub is_primary: bool,
    pub columns: Vec<Option<String>>,
}

impl Connection {
    /// Fails if the server lacks the table, or one of its declared columns.
    pub fn open(target: Target, sandbox: Option<&Sandbox>) -> Result<Self> {
        let settings = ConnectionSettings::of(target.address, sandbox)?;
        let mut connection = Self {
            conn: connect(&settings, None)?,
            settings,
            used_at: Instant::now(),
            database: String::new(),
            name: String::new(),
            table: String::new(),
            definitions: Vec::new(),
            columns: Vec::new(),
        };
        connection.find_table(target.table)?;
        for (at, Field { name, kind }) in target.columns.iter().enumerate() {
            let definition = connection.definition_of(name)?;
            let is_time = matches!(&*definition.kind, "timestamp" | "datetime");
            let needs_zone = is_time && definition.is_instant() != target.instants.contains(&at);
            let zone = needs_zone.then(|| connection.zone(name)).transpose()?.map(Arc::new);
            connection.columns.push(Column {
                name: quote(&definition.name),
                definition,
                declared: kind.clone(),
                zone,
            });
        }
        Ok(connection)
    }

    fn find_table(&mut self, spelt: &str) -> Result<()> {
        let tokens = tokens(spelt);
        let (database, name) = match table_name(&tokens) {
            Some((database, name, [])) => (database.map(str::to_owned), name),
            _ => (None, spelt),
        };
        let database = database.map_or_else(|| self.value("SELECT DATABASE()"), |name| Ok(Some(name)))?;
        type Found = (String, String, String, String, String, Option<String>, Option<String>);
        for found in self.query::<Found>(COLUMNS, &[database.as_deref().unwrap_or_default(), name])? {
            let (database, table, name, kind, full_kind, charset, collation) = found;
            self.table = format!("{}.{}", quote(&database), quote(&table));
            (self.database, self.name) = (database, table);
            self.definitions.push(Definition { name, kind, full_kind, text: charset.zip(collation) });
        }
        if self.definitions.is_empty() {
            return Err(Error::Final(format!(
                "{} has no table {spelt} that this user may see; create it or grant the right, or check 'table-name'",
                self.settings.server
            )));
        }
        Ok(())
    }

    /// A column's name is the same in any case.
    fn definition_of(&self, wanted: &str) -> Result<Definition> {
        let found =
            self.definitions.iter().find(|column| column.name.to_lowercase() == wanted.to_lowercase());
        found.cloned().ok_or_else(|| {
            let (near, _) =
                nearest(wanted, self.definitions.iter().map(|column| &*column.name)).unwrap_or_default();
            Error::Final(format!(
                "the MySQL table {} has no column `{wanted}`; the nearest is `{near}`",
                self.name
            ))
        })
    }

    /// The zone of the server's clocks, which this column needs.
    fn zone(&mut self, column: &str) -> Result<Zone> {
        // The system's own zone is known only by an abbreviation, which tells nothing of its summer time.
        let of_server = "SELECT IF(@@global.time_zone = 'SYSTEM', IF(@@system_time_zone = 'UTC', 'UTC', ''), @@global.time_zone)";
        let name = self.settings.zone.clone().map_or_else(|| self.value(of_server), Ok)?;
        Zone::named(&name).map_err(|_| {
            Error::Final(format!(
                "{} does not tell its time zone, which `{column}` needs; name it in 'server-time-zone' or in the URL's \
                 connectionTimeZone, or declare MySQL's TIMESTAMP as TIMESTAMP_LTZ and its DATETIME as TIMESTAMP",
                self.settings.server
            ))
        })
    }

    pub fn unique_indexes(&mut self) -> Result<Vec<Index>> {
        let parts: Vec<(String, Option<String>)> = self.query_about_table(UNIQUE_INDEXES)?;
        let index = |parts: &[(String, Option<String>)]| Index {
            is_primary: parts[0].0 == "PRIMARY",
            columns: parts.iter().map(|(_, column)| column.clone()).collect(),
        };
        Ok(parts.chunk_by(|one, other| one.0 == other.0).map(index).collect())
    }

    /// Whether the index has just these of the job's columns.
    pub fn is_on(&self, index: &Index, key: &[usize]) -> bool {
        let has = |at: &usize| index.columns.contains(&Some(self.columns[*at].definition.name.clone()));
        index.columns.len() == key.len() && key.iter().all(has)
    }

    /// Connects again if the server has closed an idle session. Call it outside a transaction.
    pub fn revive(&mut self) -> Result<()> {
        if self.used_at.elapsed() > MAX_IDLE && self.conn.ping().is_err() {
            self.conn = connect(&self.settings, None)?;
        }
        Ok(())
    }

    /// For a statement that gives no rows.
    pub fn run(&mut self, statement: &str) -> Result<()> {
        self.call(|conn| conn.query_drop(statement))
    }

    /// For a statement that is run often, or has parameters. It stays prepared.
    pub fn query<T: FromRow>(&mut self, statement: &str, parameters: &[&str]) -> Result<Vec<T>> {
        self.call(|conn| conn.exec(statement, parameters.to_vec()))
    }

    /// The same for one that takes the table's database and name.
    pub fn query_about_table<T: FromRow>(&mut self, statement: &str) -> Result<Vec<T>> {
        self.query(statement, &[&self.database.clone(), &self.name.clone()])
    }

    /// For a statement that gives one row.
    pub fn value<T: FromRow>(&mut self, statement: &str) -> Result<T> {
        let found = self.call(|conn| conn.query_first(statement))?;
        found.ok_or_else(|| Error::Unavailable(format!("{} gives no answer", self.settings.server)))
    }

    /// Visits each row with its values in their own types, which text would round, until `visit` gives false. The
    /// connection is then of no more use.
    pub fn for_each_row(
        &mut self,
        statement: &str,
        mut visit: impl FnMut(Vec<mysql::Value>) -> bool,
    ) -> Result<()> {
        self.call(|conn| {
            let prepared = conn.prep(statement)?;
            let mut rows = conn.exec_iter(&prepared, ())?;
            while let Some(row) = rows.next() {
                if !visit(row?.unwrap()) {
                    // Dropping them would first read all the rest.
                    std::mem::forget(rows);
                    return Ok(());
                }
            }
            drop(rows);
            conn.close(prepared)
        })
    }

    pub fn call<T>(&mut self, call: impl FnOnce(&mut Conn) -> mysql::Result<T>) -> Result<T> {
        let outcome = call(&mut self.conn);
        self.used_at = Instant::now();
        outcome.map_err(|error| classify(&self.settings.server, &error))
    }
}

/// A session with the usual [`SETTINGS`].
pub fn connect(settings: &ConnectionSettings, timeout: Option<Duration>) -> Result<Conn> {
    let connected = settings.connect(timeout).and_then(|mut conn| conn.query_drop(SETTINGS).map(|()| conn));
    connected.map_err(|error| classify(&settings.server, &error))
}

/// A row's own fault is [`Error::Failed`].
pub fn classify(server: &str, error: &mysql::Error) -> Error {
    let MySqlError { state, message, code } = match error {
        mysql::Error::MySqlError(answer) => answer,
        mysql::Error::DriverError(DriverError::PacketTooLarge) => {
            return Error::Failed(format!("{server} refuses a row: it is larger than max_allowed_packet"));
        }
        mysql::Error::DriverError(DriverError::TlsNotSupported | DriverError::UnknownAuthPlugin(_)) => {
            return Error::Final(format!("cannot connect to {server}: {error}"));
        }
        mysql::Error::TlsError(why) if why.to_string().contains("certificate") => {
            return Error::Final(format!("cannot connect to {server}: {why}"));
        }
        _ => return Error::Unavailable(format!("{server} does not answer: {error}")),
    };
    match (state.get(..2).unwrap_or_default(), code) {
        (_, 1242) => Error::Failed(format!(
            "{server} refuses a row: it would overwrite one with another key, which a unique index takes for the same; \
             for keys that differ only in case, give the column a binary collation"
        )),
        // Data, constraints and a trigger's error; a value that is cut short, missing, or fails a check or a conversion.
        ("22" | "23" | "45", _) | (_, 1265 | 1364 | 1366 | 3819 | 3854 | 3988) => {
            Error::Failed(format!("{server} refuses a row: {message:.400}"))
        }
        // The connection, a deadlock and a kill; a full disk, a lock, a replica, an idle timeout, and too many sessions.
        ("08" | "40" | "70", _) | (_, 1021 | 1040 | 1114 | 1203 | 1205 | 1226 | 1290 | 1836 | 4031) => {
            Error::Unavailable(format!("{server} is not ready: {message}"))
        }
        _ => Error::Final(format!("{server} refuses the job: {message:.400}")),
    }
}
