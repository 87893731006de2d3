//! Inserts, upserts and deletes rows. Advisory locks keep out a writer that has been replaced.

use isobar_dataflow::{Batch, Result};
use isobar_operator_state::Key;
use isobar_security::Sandbox;
use isobar_types::column::ColumnReader;

use super::commit_log::CommitLog;
use super::connection::Connection;
use super::constraints;
use super::literal::{bound, to_array};
use crate::buffered_sink::Epoch;
use crate::jdbc::Parameters;
use crate::jdbc::database::{Constraints, Writer, WriterRole};

/// A writer that has frozen in a transaction must not keep its successor waiting for ever.
const SETTINGS: &str =
    "SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL lock_timeout = '30s'";

/// One connection, with the statements that were made for it.
pub struct Session {
    connection: Connection,
    lock: WriterLock,
    add: String,
    delete: String,
    constraints: Constraints,
    commit_log: Option<CommitLog>,
}

/// The keys of a writer's advisory locks. None is negative.
#[derive(Clone, Copy)]
struct WriterLock {
    /// From the hash of the lineage's id.
    lineage: i32,
    /// The same for the key group that it writes for. With 0, this is the lock that the group's writers take in turn.
    group: i32,
    /// From 1. With `lineage` this is held by each connection, and its negative by each transaction.
    epoch: i32,
}

impl Session {
    /// Each writer holds a shared lock on its lineage and epoch, by which earlier ones know of it.
    pub fn open(table: &Parameters, role: &WriterRole, sandbox: Option<&Sandbox>) -> Result<Self> {
        let lock_key = |number: u64| number as i32 & i32::MAX;
        let lock = WriterLock {
            lineage: lock_key(Key::new(role.sink.as_bytes()).hash),
            group: lock_key(Key::new(role.group.id.as_bytes()).hash),
            epoch: lock_key(role.group.epoch.0 + 1),
        };
        let mut connection = Connection::open(table.target(), sandbox)?;
        connection.run(&format!("SELECT pg_advisory_lock_shared({}, {})", lock.lineage, lock.epoch))?;
        let constraints = constraints::of(&mut connection, !table.key.is_empty())?;
        let needs_commit_log = role.needs_commit_log && !constraints.is_referenced;
        let commit_log = if needs_commit_log { CommitLog::open(&mut connection)? } else { None };
        let (from, values) = connection.unnest(&table.key, |column| &column.rounded_kind);
        let matching = connection.matching(&table.key, &values);
        let delete = format!("DELETE FROM {} t USING {from} WHERE {matching}", connection.table);
        Ok(Self {
            add: add_statement(&connection, &table.key),
            connection,
            lock,
            delete,
            constraints,
            commit_log,
        })
    }
}

fn add_statement(connection: &Connection, key: &[usize]) -> String {
    let all = Vec::from_iter(0..connection.columns.len());
    let name = |at: &usize| connection.columns[*at].name.as_str();
    let names = |columns: &[usize]| Vec::from_iter(columns.iter().map(name)).join(", ");
    let (from, values) = connection.unnest(&all, |column| &column.kind);
    let insert = format!(
        "INSERT INTO {} ({}) SELECT {} FROM {from}",
        connection.table,
        names(&all),
        values.join(", ")
    );
    if key.is_empty() {
        return insert;
    }
    let others = all.iter().filter(|at| !key.contains(at)).map(|at| format!("{0} = EXCLUDED.{0}", name(at)));
    let others = Vec::from_iter(others).join(", ");
    let action = if others.is_empty() { "NOTHING".to_owned() } else { format!("UPDATE SET {others}") };
    format!("{insert} ON CONFLICT ({}) DO {action}", names(key))
}

/// An array of the chosen rows' values for each of these columns.
fn arrays(
    table: &Parameters,
    columns: impl Iterator<Item = usize>,
    rows: &Batch,
    chosen: &[usize],
) -> Vec<String> {
    let array = |at: usize| {
        let column = ColumnReader::new(&rows.columns[at]);
        to_array(&table.columns[at].kind, chosen.iter().map(|row| column.get(*row)))
    };
    columns.map(array).collect()
}

impl Writer for Session {
    fn constraints(&self) -> Constraints {
        self.constraints
    }

    fn has_commit_log(&self) -> bool {
        self.commit_log.is_some()
    }

    fn begin(&mut self) -> Result<bool> {
        let WriterLock { lineage, group, epoch } = self.lock;
        let runs = format!(
            "FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 AND classid::int8 = {lineage}"
        );
        self.connection.begin()?;
        self.connection.run(&format!(
            "{SETTINGS}; SELECT pg_advisory_xact_lock({group}, 0), pg_advisory_xact_lock_shared({lineage}, -{epoch});
             SELECT pg_advisory_lock({lineage}, -run), pg_advisory_unlock({lineage}, -run)
             FROM (SELECT DISTINCT objid::int8::int4 AS run {runs} AND objid::int8 BETWEEN 1 AND {epoch} - 1) earlier"
        ))?;
        let successors = format!("SELECT {runs} AND objid::int8 BETWEEN {epoch} + 1::int8 AND {}", i32::MAX);
        Ok(self.connection.query(&successors, &[])?.is_empty())
    }

    fn run(&mut self, statement: &str) -> Result<()> {
        self.connection.run(statement)
    }

    fn check_constraints(&mut self) -> Result<()> {
        self.connection.run("SET CONSTRAINTS ALL IMMEDIATE")
    }

    fn add(&mut self, table: &Parameters, rows: &Batch, chosen: &[usize]) -> Result<()> {
        let arrays = arrays(table, 0..table.columns.len(), rows, chosen);
        self.connection.query(&self.add, &bound(&arrays)).map(drop)
    }

    fn delete(&mut self, table: &Parameters, rows: &Batch, chosen: &[usize]) -> Result<()> {
        let arrays = arrays(table, table.key.iter().copied(), rows, chosen);
        self.connection.query(&self.delete, &bound(&arrays)).map(drop)
    }

    fn last_epoch(&mut self, lineage: &str) -> Result<u64> {
        self.commit_log.as_ref().map_or(Ok(0), |log| log.last_epoch(&mut self.connection, lineage))
    }

    fn record(&mut self, epoch: &Epoch) -> Result<bool> {
        self.commit_log.as_ref().map_or(Ok(true), |log| log.record(&mut self.connection, epoch))
    }
}
