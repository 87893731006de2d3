//! Inserts, upserts and deletes rows, a transaction at a time.

use std::sync::Arc;

use isobar_dataflow::{Batch, Effects, Error, Lineage, Result, Sandbox, Value, Vitals};
use isobar_operator_state::Key;
use postgres::{Statement, Transaction};

use super::Parameters;
use super::connection::Connection;
use super::spelling::{bound, spell};
use crate::outlet::{Destination, Epoch, Manner, Outlet};

const STATEMENT_ROWS: usize = 8192;

/// A writer that has frozen in a transaction must not keep its successor waiting for ever.
const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '30s'; SET lock_timeout = '30s'";

/// Each writer holds a shared lock on its lineage and epoch. Its transactions take turns with those of
/// the lineage's other writers, and see from the locks whether one of them is later.
const ANNOUNCE: &str = "SELECT pg_advisory_lock_shared($1, $2)";
const TAKE_TURN: &str = "SELECT pg_advisory_xact_lock($1, 0)";
const FIND_SUCCESSOR: &str = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 AND classid::int8 = $1::int4 AND objid::int8 > $2::int4";

pub struct PostgresSink {
    table: Parameters,
    sandbox: Option<Sandbox>,
    /// The lineage and its epoch, as the keys of a lock.
    writer: [i32; 2],
    session: Option<Session>,
}

struct Session {
    connection: Connection,
    take_turn: Statement,
    find_successor: Statement,
    add: Statement,
    /// If the table has a key.
    delete: Option<Statement>,
}

pub fn open((table, manner): (Parameters, Manner), sandbox: Option<Sandbox>) -> Result<Outlet<PostgresSink>> {
    Ok(Outlet::new(PostgresSink { table, sandbox, writer: [0; 2], session: None }, manner))
}

impl PostgresSink {
    fn connect(&self) -> Result<Session> {
        let mut connection = Connection::open(&self.table, self.sandbox.as_ref())?;
        let (add, delete) = self.statements(&connection);
        let (client, [lineage, epoch]) = (&mut connection.client, self.writer);
        let mut prepare = || {
            client.batch_execute(SETTINGS)?;
            client.execute(ANNOUNCE, &[&lineage, &epoch])?;
            let delete = delete.as_ref().map(|it| client.prepare(it)).transpose()?;
            Ok((client.prepare(TAKE_TURN)?, client.prepare(FIND_SUCCESSOR)?, client.prepare(&add)?, delete))
        };
        let (take_turn, find_successor, add, delete) =
            prepare().map_err(|error| connection.server.judge(&error))?;
        Ok(Session { connection, take_turn, find_successor, add, delete })
    }

    fn statements(&self, connection: &Connection) -> (String, Option<String>) {
        let (table, key, all) =
            (&connection.table, &self.table.key, Vec::from_iter(0..self.table.columns.len()));
        let name = |at: &usize| connection.columns[*at].name.as_str();
        let names = |columns: &[usize]| Vec::from_iter(columns.iter().map(name)).join(", ");
        let (from, values) = connection.unnest(&all);
        let insert =
            format!("INSERT INTO {table} ({}) SELECT {} FROM {from}", names(&all), values.join(", "));
        if key.is_empty() {
            return (insert, None);
        }
        let others =
            all.iter().filter(|at| !key.contains(at)).map(|at| format!("{0} = EXCLUDED.{0}", name(at)));
        let others = Vec::from_iter(others).join(", ");
        let action = if others.is_empty() { "NOTHING".to_owned() } else { format!("UPDATE SET {others}") };
        let (from, values) = connection.unnest(key);
        let delete =
            format!("DELETE FROM {table} t USING {from} WHERE {}", connection.matching(key, &values));
        (format!("{insert} ON CONFLICT ({}) DO {action}", names(key)), Some(delete))
    }

    /// Gives the rows that the database took. A connection that fails is dropped.
    fn transact(&mut self, rows: &Batch, commits: bool, effects: &mut Effects) -> Result<Vec<Batch>> {
        let mut session = self.session.take().map_or_else(|| self.connect(), Ok)?;
        let Session { connection: Connection { client, server, .. }, take_turn, find_successor, add, delete } =
            &mut session;
        let (judge, [lineage, epoch], table) = (|error| server.judge(&error), self.writer, &self.table);
        let mut transaction = client.transaction().map_err(judge)?;
        transaction.execute(&*take_turn, &[&lineage]).map_err(judge)?;
        if transaction.execute(&*find_successor, &[&lineage, &epoch]).map_err(judge)? > 0 {
            return Err(Error::Final(format!("a later run of the job writes {}", table.name())));
        }
        let apply = |transaction: &mut Transaction, rows: &Batch| {
            let all = Vec::from_iter(0..table.columns.len());
            for (statement, columns, weight) in [(delete.as_ref(), &table.key, -1), (Some(&*add), &all, 1)] {
                let chosen = Vec::from_iter((0..rows.rows).filter(|row| rows.kind(*row).weight() == weight));
                let cell = |at: usize, row: &usize| {
                    spell(&table.columns[at].kind, &Value::at(&rows.columns[at], *row))
                };
                if let Some(statement) = statement.filter(|_| !chosen.is_empty()) {
                    let arrays =
                        columns.iter().map(|at| chosen.iter().map(|row| cell(*at, row)).collect()).collect();
                    transaction.execute(statement, &bound(&arrays))?;
                }
            }
            Ok(())
        };
        let (mut taken, sifts) = (Vec::new(), effects.diverts);
        if sifts {
            transaction.batch_execute("SET CONSTRAINTS ALL IMMEDIATE").map_err(judge)?;
        }
        for start in (0..rows.rows).step_by(STATEMENT_ROWS) {
            let some = rows.slice(start, STATEMENT_ROWS.min(rows.rows - start));
            taken.extend(effects.sift(&some, &table.columns, &mut |rows| {
                let applied = match sifts {
                    true => transaction
                        .transaction()
                        .and_then(|mut inner| apply(&mut inner, rows).and_then(|()| inner.commit())),
                    false => apply(&mut transaction, rows),
                };
                applied.map(|()| rows.clone()).map_err(judge)
            })?);
        }
        if commits { transaction.commit() } else { transaction.rollback() }.map_err(judge)?;
        self.session = Some(session);
        Ok(taken)
    }
}

impl Destination for PostgresSink {
    fn resume(&mut self, writer: &Lineage, _: u64, _: &Arc<Vitals>) -> Result<()> {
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
