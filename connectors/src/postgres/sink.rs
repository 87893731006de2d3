//! Inserts, upserts and deletes rows, a transaction at a time.

use std::sync::Arc;

use arrow::array::Array;
use isobar_dataflow::{Batch, Effects, Error, Result, Sandbox, Value, Vitals};
use isobar_operator_state::Key;

use super::Parameters;
use super::connection::Connection;
use super::spelling::{bound, spell};
use crate::outlet::{Destination, Epoch, Manner, Outbox, Outlet};

const STATEMENT_ROWS: usize = 8192;
/// A writer that has frozen in a transaction must not keep its successor waiting for ever.
const SETTINGS: &str =
    "SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL lock_timeout = '30s'";

pub struct PostgresSink {
    table: Parameters,
    sandbox: Option<Sandbox>,
    /// The lineage and its epoch, as the keys of a lock.
    writer: [i32; 2],
    session: Option<Session>,
}

struct Session {
    connection: Connection,
    add: String,
    /// If the table has a key.
    delete: Option<String>,
}

pub fn open((table, manner): (Parameters, Manner), sandbox: Option<Sandbox>) -> Result<Outlet<PostgresSink>> {
    Ok(Outlet::new(PostgresSink { table, sandbox, writer: [0; 2], session: None }, manner))
}

impl PostgresSink {
    /// Each writer holds a shared lock on its lineage and epoch, by which earlier ones know of it.
    fn connect(&self) -> Result<Session> {
        let mut connection = Connection::open(&self.table, self.sandbox.as_ref())?;
        let [lineage, epoch] = self.writer;
        connection.run(&format!("SELECT pg_advisory_lock_shared({lineage}, {epoch})"))?;
        let (add, delete) = self.statements(&connection);

        Ok(Session { connection, add, delete })
    }

    fn statements(&self, connection: &Connection) -> (String, Option<String>) {
        let (table, key) = (&connection.table, &self.table.key);
        let all = Vec::from_iter(0..self.table.columns.len());
        let name = |at: &usize| connection.columns[*at].name.as_str();
        let names = |columns: &[usize]| Vec::from_iter(columns.iter().map(name)).join(", ");
        let (from, values) = connection.unnest(&all, |column| &column.kind);
        let insert =
            format!("INSERT INTO {table} ({}) SELECT {} FROM {from}", names(&all), values.join(", "));
        if key.is_empty() {
            return (insert, None);
        }
        let others =
            all.iter().filter(|at| !key.contains(at)).map(|at| format!("{0} = EXCLUDED.{0}", name(at)));
        let others = Vec::from_iter(others).join(", ");
        let action = if others.is_empty() { "NOTHING".to_owned() } else { format!("UPDATE SET {others}") };
        let (from, values) = connection.unnest(key, |column| &column.rounded_kind);
        let delete =
            format!("DELETE FROM {table} t USING {from} WHERE {}", connection.matching(key, &values));
        (format!("{insert} ON CONFLICT ({}) DO {action}", names(key)), Some(delete))
    }

    /// Starts a transaction, in turn with the lineage's other writers. Fails if one of those is later.
    fn begin(&self, connection: &mut Connection) -> Result<()> {
        let [lineage, epoch] = self.writer;
        connection.begin()?;
        connection.run(&format!("{SETTINGS}; SELECT pg_advisory_xact_lock({lineage}, 0)"))?;
        let successors = format!(
            "SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 AND classid::int8 = {lineage} AND objid::int8 > {epoch}"
        );
        if connection.query(&successors, &[])?.is_empty() {
            return Ok(());
        }
        Err(Error::Final(format!("a later run of the job writes {}", self.table.name())))
    }

    fn apply(&self, Session { connection, add, delete }: &mut Session, rows: &Batch) -> Result<()> {
        let Parameters { columns, key, .. } = &self.table;
        let is_added = |row: &usize| rows.kind(*row).weight() > 0;
        let (added, deleted): (Vec<_>, Vec<_>) = (0..rows.rows).partition(is_added);
        // To a unique index no NULL equals another, so each update would add a row.
        if let Some(at) = key.iter().find(|at| added.iter().any(|row| rows.columns[**at].is_null(*row))) {
            return Err(format!(
                "`{}` is in the PRIMARY KEY of {}, and is NULL",
                columns[*at].name,
                self.table.name()
            )
            .into());
        }
        let all = Vec::from_iter(0..columns.len());
        for (statement, sent, chosen) in [(delete.as_ref(), key, deleted), (Some(&*add), &all, added)] {
            let cells = |at: &usize| {
                chosen
                    .iter()
                    .map(|row| spell(&columns[*at].kind, &Value::at(&rows.columns[*at], *row)))
                    .collect()
            };
            if let Some(statement) = statement.filter(|_| !chosen.is_empty()) {
                connection.query(statement, &bound(&sent.iter().map(cells).collect()))?;
            }
        }
        Ok(())
    }

    /// Gives the rows that the database took. A connection that fails is dropped.
    fn transact(&mut self, rows: &Batch, commits: bool, effects: &mut Effects) -> Result<Vec<Batch>> {
        let mut session = self.session.take().map_or_else(|| self.connect(), Ok)?;
        self.begin(&mut session.connection)?;
        let sifts = effects.diverts;
        if sifts {
            session.connection.run("SET CONSTRAINTS ALL IMMEDIATE")?;
        }
        let mut taken = Vec::new();
        for start in (0..rows.rows).step_by(STATEMENT_ROWS) {
            let some = rows.slice(start, STATEMENT_ROWS.min(rows.rows - start));
            taken.extend(effects.sift(&some, &self.table.columns, &mut |rows| {
                if !sifts {
                    return self.apply(&mut session, rows).map(|()| rows.clone());
                }
                session.connection.run("SAVEPOINT sifting")?;
                let applied = self.apply(&mut session, rows);
                session.connection.run(if applied.is_ok() {
                    "RELEASE sifting"
                } else {
                    "ROLLBACK TO sifting; RELEASE sifting"
                })?;
                applied.map(|()| rows.clone())
            })?);
        }
        session.connection.run(if commits { "COMMIT" } else { "SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK" })?;
        self.session = Some(session);
        Ok(taken)
    }
}

impl Destination for PostgresSink {
    fn name(&self) -> String {
        self.table.name()
    }

    fn may_repeat(&self) -> bool {
        !self.table.key.is_empty()
    }

    fn resume(&mut self, Outbox { writer, .. }: &Outbox, _: &Arc<Vitals>) -> Result<()> {
        self.writer =
            [Key::new(writer.id.as_bytes()).hash, writer.epoch + 1].map(|number| number as i32 & i32::MAX);
        self.session = Some(self.connect()?);
        Ok(())
    }

    fn write(&mut self, rows: &Batch, effects: &mut Effects) -> Result<()> {
        self.transact(rows, true, effects).map(drop)
    }

    /// Upserts and deletions can be repeated.
    fn commit(&mut self, epoch: &Epoch, effects: &mut Effects) -> Result<()> {
        self.write(&epoch.rows, effects)
    }

    fn try_out(&mut self, rows: &Batch, effects: &mut Effects) -> Result<Batch> {
        Batch::concat(self.transact(rows, false, effects)?)
    }
}
