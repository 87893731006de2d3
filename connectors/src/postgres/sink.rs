//! Inserts, upserts and deletes rows, a transaction at a time.
//!
//! Upserts and deletions can be repeated. Deferred rows with no key cannot, so their epochs go in the
//! [`CommitLog`].

use arrow::array::Array;
use isobar_dataflow::TaskInfo;
use isobar_dataflow::{Batch, Divert, Effects, Error, OutputStatus, Result};
use isobar_operator_state::Key;
use isobar_security::Sandbox;
use isobar_types::column::ColumnReader;

use super::Parameters;
use super::commit_log::CommitLog;
use super::connection::Connection;
use super::constraints::Constraints;
use super::literal::{bound, to_array};
use crate::buffered_sink::{BufferedSink, Destination, Epoch, Outbox, SinkMode};

/// The most rows that are bound to one statement.
const STATEMENT_ROWS: usize = 8192;
/// A writer that has frozen in a transaction must not keep its successor waiting for ever.
const SETTINGS: &str =
    "SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL lock_timeout = '30s'";

/// One table, as the destination of a buffered sink.
pub struct PostgresSink {
    table: Parameters,
    sandbox: Option<Sandbox>,
    writer: WriterLock,
    needs_commit_log: bool,
    session: Option<Session>,
}

/// The keys of a writer's advisory locks. None is negative.
#[derive(Clone, Copy, Default)]
struct WriterLock {
    /// From the hash of the lineage's id.
    lineage: i32,
    /// The same for the key group that it writes for. With 0, this is the lock that the group's writers take in turn.
    group: i32,
    /// From 1. With `lineage` this is held by each connection, and its negative by each transaction.
    epoch: i32,
}

/// One connection, with the statements that were made for it.
struct Session {
    connection: Connection,
    /// Inserts rows or, if the table has a key, upserts them.
    add: String,
    /// If the table has a key.
    delete: Option<String>,
    constraints: Constraints,
    commit_log: Option<CommitLog>,
    /// The number of the epoch whose rows are in a transaction that is still open.
    open_epoch: Option<u64>,
}

pub fn open(
    (table, mode): (Parameters, SinkMode),
    sandbox: Option<Sandbox>,
) -> Result<BufferedSink<PostgresSink>> {
    let needs_commit_log = mode.is_deferred && mode.key.is_none();
    Ok(BufferedSink::new(
        PostgresSink { table, sandbox, writer: WriterLock::default(), needs_commit_log, session: None },
        mode,
    ))
}

impl PostgresSink {
    /// Each writer holds a shared lock on its lineage and epoch, by which earlier ones know of it.
    fn connect(&self) -> Result<Session> {
        let mut connection = Connection::open(&self.table, self.sandbox.as_ref())?;
        let WriterLock { lineage, epoch, .. } = self.writer;
        connection.run(&format!("SELECT pg_advisory_lock_shared({lineage}, {epoch})"))?;
        let (add, delete) = self.statements(&connection);

        let constraints = Constraints::of(&mut connection, !self.table.key.is_empty())?;
        let commit_log = if self.needs_commit_log && !constraints.is_referenced {
            CommitLog::open(&mut connection)?
        } else {
            None
        };
        Ok(Session { connection, add, delete, constraints, commit_log, open_epoch: None })
    }

    /// A session's `add` and `delete`.
    fn statements(&self, connection: &Connection) -> (String, Option<String>) {
        let table = &connection.table;
        let key = &self.table.key;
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

    /// Starts a transaction, once those of the lineage's earlier runs have ended. Fails if a later run is there.
    fn begin(&self, connection: &mut Connection) -> Result<()> {
        let WriterLock { lineage, group, epoch } = self.writer;
        let runs = format!(
            "FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 AND classid::int8 = {lineage}"
        );
        connection.begin()?;
        connection.run(&format!(
            "{SETTINGS}; SELECT pg_advisory_xact_lock({group}, 0), pg_advisory_xact_lock_shared({lineage}, -{epoch});
             SELECT pg_advisory_lock({lineage}, -run), pg_advisory_unlock({lineage}, -run)
             FROM (SELECT DISTINCT objid::int8::int4 AS run {runs} AND objid::int8 BETWEEN 1 AND {epoch} - 1) earlier"
        ))?;
        let successors = format!("SELECT {runs} AND objid::int8 BETWEEN {epoch} + 1::int8 AND {}", i32::MAX);
        if connection.query(&successors, &[])?.is_empty() {
            return Ok(());
        }
        Err(Error::Final(format!("a later run of the job writes {}", self.table.name())))
    }

    /// Deletes the rows that are taken back, and then adds the others.
    fn apply(&self, Session { connection, add, delete, .. }: &mut Session, rows: &Batch) -> Result<()> {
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
            let array = |at: &usize| {
                let column = ColumnReader::new(&rows.columns[*at]);
                to_array(&columns[*at].kind, chosen.iter().map(|row| column.get(*row)))
            };
            if let Some(statement) = statement.filter(|_| !chosen.is_empty()) {
                connection.query(statement, &bound(&Vec::from_iter(sent.iter().map(array))))?;
            }
        }
        Ok(())
    }

    /// The session, in a new transaction. It is put back only if all goes well, so a connection that fails is
    /// dropped.
    fn take_session(&mut self) -> Result<Session> {
        let mut session = self.session.take().map_or_else(|| self.connect(), Ok)?;
        if session.open_epoch.take().is_some() {
            session.connection.run("ROLLBACK")?;
        }
        self.begin(&mut session.connection)?;
        Ok(session)
    }

    /// Runs a session's last statement, and keeps it for the next call.
    fn end(&mut self, mut session: Session, statement: &str) -> Result<()> {
        session.connection.run(statement)?;
        self.session = Some(session);
        Ok(())
    }

    /// Gives the rows that the database took.
    fn send(&self, session: &mut Session, rows: &Batch, effects: &mut Effects) -> Result<Vec<Batch>> {
        let sifts = effects.has_dead_letters();
        if sifts {
            session.connection.run("SET CONSTRAINTS ALL IMMEDIATE")?;
        }
        let mut taken = Vec::new();
        for start in (0..rows.rows).step_by(STATEMENT_ROWS) {
            let some = rows.slice(start, STATEMENT_ROWS.min(rows.rows - start));
            taken.extend(effects.isolate_bad_rows(&some, &self.table.columns, &mut |rows| {
                if !sifts {
                    return self.apply(session, rows).map(|()| rows.clone());
                }
                session.connection.run("SAVEPOINT sifting")?;
                let applied = self.apply(session, rows);
                session.connection.run(if applied.is_ok() {
                    "RELEASE sifting"
                } else {
                    "ROLLBACK TO sifting; RELEASE sifting"
                })?;
                applied.map(|()| rows.clone())
            })?);
        }

        Ok(taken)
    }
}

impl Destination for PostgresSink {
    fn name(&self) -> String {
        self.table.name()
    }

    fn rows_per_write(&self) -> usize {
        STATEMENT_ROWS
    }

    fn may_repeat(&self) -> bool {
        !self.table.key.is_empty()
    }

    fn resume(&mut self, Outbox { writer, closed, .. }: &Outbox, task_info: &TaskInfo) -> Result<()> {
        let lock_key = |number: u64| number as i32 & i32::MAX;
        self.writer = WriterLock {
            lineage: lock_key(Key::new(task_info.lineage.id.as_bytes()).hash),
            group: lock_key(Key::new(writer.id.as_bytes()).hash),
            epoch: lock_key(writer.epoch.0 + 1),
        };
        let mut session = self.take_session()?;
        if let Some(commit_log) = &session.commit_log
            && commit_log.last_epoch(&mut session.connection, &writer.id)? > *closed
        {
            OutputStatus::Superseded.check(&self.name())?;
        }
        self.end(session, "COMMIT")
    }

    /// With no commit log, waiting for a checkpoint would gain rows with no key nothing.
    fn can_defer(&self) -> bool {
        !self.needs_commit_log || self.session.as_ref().is_some_and(|session| session.commit_log.is_some())
    }

    fn needs_one_writer(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.constraints.rows_can_meet)
    }

    fn write(&mut self, rows: &Batch, effects: &mut Effects) -> Result<()> {
        let mut session = self.take_session()?;
        self.send(&mut session, rows, effects)?;
        self.end(session, "COMMIT")
    }

    fn commit(&mut self, epoch: &Epoch, effects: &mut Effects) -> Result<()> {
        let sent = self.session.take_if(|session| session.open_epoch == Some(epoch.number));
        let is_sent = sent.is_some();
        let mut session = sent.map_or_else(|| self.take_session(), Ok)?;
        session.open_epoch = None;
        if let Some(commit_log) = &session.commit_log
            && !commit_log.record(&mut session.connection, epoch)?
        {
            return self.end(session, "ROLLBACK");
        }
        if !is_sent {
            self.send(&mut session, &epoch.rows, effects)?;
        }
        self.end(session, "COMMIT")
    }

    /// New rows wait in their transaction, so that they are sent once, unless that could hold another writer
    /// up.
    fn try_out(&mut self, number: u64, rows: &Batch, effects: &mut Effects) -> Result<Batch> {
        let mut session = self.take_session()?;
        let taken = Batch::concat(self.send(&mut session, rows, effects)?)?;
        if self.table.key.is_empty() && !session.constraints.takes_locks && taken.rows > 0 {
            session.open_epoch = Some(number);
            self.end(session, "SET CONSTRAINTS ALL IMMEDIATE")?;
        } else {
            self.end(session, "SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK")?;
        }
        Ok(taken)
    }
}
