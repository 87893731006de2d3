//! Inserts, upserts and deletes rows.
//!
//! The table `isobar_commits` has a row for each lineage. It tells the last epoch that was committed, and the latest run
//! of the job, which keeps out a writer that has been replaced.

use isobar_dataflow::{Batch, Error, Lineage, Result};
use isobar_security::Sandbox;
use isobar_types::Value;
use isobar_types::column::ColumnReader;

use super::connection::Connection;
use super::tokens::quote;
use crate::buffered_sink::Epoch;
use crate::jdbc::Parameters;
use crate::jdbc::database::{Constraints, Writer, WriterRole};

/// A statement ends with the row that takes it past this, far below the usual `max_allowed_packet`.
const STATEMENT_BYTES: usize = 1 << 20;
const STATEMENT_KEYS: usize = 1000;
/// A writer that has frozen in a transaction must not keep its successor waiting for ever.
const IDLE_LIMIT: &str = "SET wait_timeout = CAST(LEAST(@@wait_timeout, 30) AS UNSIGNED)";
/// It fails with error 1242, and only if it is reached.
const REFUSAL: &str = "(SELECT 1 UNION ALL SELECT 2)";
const LOG_COLUMNS: &str = "sink varchar(64) PRIMARY KEY, epoch bigint NOT NULL, run bigint NOT NULL";

/// Whether the table has transactions, foreign keys that refer to it, and triggers.
const TRAITS: &str = "
    SELECT COALESCE(e.transactions = 'YES', t.table_type = 'VIEW'),
        EXISTS (SELECT 1 FROM information_schema.referential_constraints
            WHERE unique_constraint_schema = t.table_schema AND referenced_table_name = t.table_name),
        EXISTS (SELECT 1 FROM information_schema.triggers
            WHERE event_object_schema = t.table_schema AND event_object_table = t.table_name)
    FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine
    WHERE t.table_schema = ? AND t.table_name = ?";

pub struct Session {
    connection: Connection,
    lineage: Lineage,
    /// What follows the rows of an `INSERT`.
    on_duplicate: String,
    constraints: Constraints,
    /// The quoted name of `isobar_commits`, if the user may write it.
    commit_log: Option<String>,
    needs_commit_log: bool,
}

impl Session {
    pub fn open(table: &Parameters, role: &WriterRole, sandbox: Option<&Sandbox>) -> Result<Self> {
        let mut connection = Connection::open(table.target(), sandbox)?;
        let traits: Vec<(bool, bool, bool)> = connection.query_about_table(TRAITS)?;
        let Some(&(true, is_referenced, has_triggers)) = traits.first() else {
            return Err(Error::Final(format!(
                "{} has no transactions; change its ENGINE to InnoDB",
                table.name()
            )));
        };
        let indexes = connection.unique_indexes()?;
        let has_key = !table.key.is_empty();
        if has_key && !indexes.iter().any(|index| connection.is_on(index, &table.key)) {
            let server = &connection.settings.server;
            return Err(Error::Final(format!(
                "{server} has no unique index on the table's PRIMARY KEY; create one"
            )));
        }
        let is_written = |name: &Option<String>| {
            name.as_ref()
                .is_none_or(|name| connection.columns.iter().any(|column| column.definition.name == *name))
        };
        let conflicts = indexes.iter().filter(|index| index.columns.iter().any(is_written)).count();
        let rows_can_meet = has_triggers || conflicts > usize::from(has_key);
        Ok(Self {
            on_duplicate: if has_key { on_duplicate(&connection, &table.key) } else { String::new() },
            commit_log: open_commit_log(&mut connection, &role.group)?,
            connection,
            lineage: role.group.clone(),
            constraints: Constraints { is_referenced, takes_locks: true, rows_can_meet },
            needs_commit_log: role.needs_commit_log && !is_referenced,
        })
    }
}

/// Any unique index may find the duplicate, and by its own collation. So a row with another key is refused.
fn on_duplicate(connection: &Connection, key: &[usize]) -> String {
    let is_same = |at: &usize| {
        let column = &connection.columns[*at];
        format!(
            "{} <=> {}",
            column.exactly(&column.name),
            column.exactly(&format!("VALUES({})", column.name))
        )
    };
    let same_key = Vec::from_iter(key.iter().map(is_same)).join(" AND ");
    let first = &connection.columns[key[0]].name;
    let others = connection.columns.iter().enumerate().filter(|(at, _)| !key.contains(at));
    let others = String::from_iter(others.map(|(_, column)| format!(", {0} = VALUES({0})", column.name)));
    format!(" ON DUPLICATE KEY UPDATE {first} = IF({same_key} OR {REFUSAL}, {first}, {first}){others}")
}

/// Makes the table if it must, and enters this run. `None` if the user lacks the rights.
fn open_commit_log(connection: &mut Connection, Lineage { id, epoch }: &Lineage) -> Result<Option<String>> {
    let name = format!("{}.isobar_commits", quote(&connection.database));
    let create = format!("CREATE TABLE IF NOT EXISTS {name} ({LOG_COLUMNS}) ENGINE = InnoDB");
    let enter = format!(
        "INSERT INTO {name} VALUES ('{id}', 0, {0}) ON DUPLICATE KEY UPDATE run = GREATEST(run, {0})",
        epoch.0
    );
    let entered = connection.run(&enter).or_else(|error| match error {
        Error::Final(_) => connection.run(&create).and_then(|()| connection.run(&enter)),
        other => Err(other),
    });
    match entered {
        Ok(()) => Ok(Some(name)),
        Err(Error::Final(_)) => {
            tracing::warn!(
                "A crash can repeat rows in {}, since this user cannot write {name}. Run `{create}`, and grant it SELECT, \
                 INSERT and UPDATE on that.",
                connection.table
            );
            Ok(None)
        }
        Err(other) => Err(other),
    }
}

impl Writer for Session {
    fn constraints(&self) -> Constraints {
        self.constraints
    }

    fn has_commit_log(&self) -> bool {
        self.needs_commit_log && self.commit_log.is_some()
    }

    fn begin(&mut self) -> Result<bool> {
        self.connection.revive()?;
        self.connection.run(IDLE_LIMIT)?;
        // At a higher level, the deletion of an absent key would lock the gap where it belongs.
        self.connection.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")?;
        self.connection.run("BEGIN")?;
        let Some(log) = &self.commit_log else { return Ok(true) };
        let runs: Vec<u64> = self
            .connection
            .query(&format!("SELECT run FROM {log} WHERE sink = ? FOR UPDATE"), &[&self.lineage.id])?;
        Ok(runs.iter().all(|run| *run <= self.lineage.epoch.0))
    }

    fn run(&mut self, statement: &str) -> Result<()> {
        self.connection.run(statement)
    }

    /// It defers none.
    fn check_constraints(&mut self) -> Result<()> {
        Ok(())
    }

    fn add(&mut self, table: &Parameters, rows: &Batch, chosen: &[usize]) -> Result<()> {
        let readers = Vec::from_iter(rows.columns.iter().map(|column| ColumnReader::new(column)));
        let names = self.connection.names(&Vec::from_iter(0..table.columns.len()));
        let mut chosen = chosen.iter().peekable();
        while chosen.peek().is_some() {
            let mut statement = format!("INSERT INTO {} ({names}) VALUES ", self.connection.table);
            while let Some(row) = chosen.next_if(|_| statement.len() < STATEMENT_BYTES) {
                statement += if statement.ends_with(')') { ",(" } else { "(" };
                for (at, (column, reader)) in self.connection.columns.iter().zip(&readers).enumerate() {
                    statement += if at > 0 { "," } else { "" };
                    column.write(&reader.get(*row), &mut statement);
                }
                statement.push(')');
            }
            self.connection.run(&(statement + &self.on_duplicate))?;
        }
        Ok(())
    }

    fn delete(&mut self, table: &Parameters, rows: &Batch, chosen: &[usize]) -> Result<()> {
        let key = &table.key;
        for some in chosen.chunks(STATEMENT_KEYS) {
            let connection = &self.connection;
            let values_of =
                |row: &usize| Vec::from_iter(key.iter().map(|at| Value::at(&rows.columns[*at], *row)));
            let sought = Vec::from_iter(some.iter().map(values_of));
            let mut statement =
                format!("DELETE FROM {} WHERE {}", connection.table, connection.has_any(key, &sought));
            if key.iter().any(|at| connection.columns[*at].definition.text.is_some()) {
                let exactly = |terms: Vec<String>| {
                    let terms =
                        key.iter().zip(&terms).map(|(at, term)| connection.columns[*at].exactly(term));
                    format!("({})", Vec::from_iter(terms).join(", "))
                };
                let own = exactly(key.iter().map(|at| connection.columns[*at].name.clone()).collect());
                let list =
                    Vec::from_iter(sought.iter().map(|values| exactly(connection.sought(key, values))));
                statement += &format!(" AND {own} IN ({})", list.join(", "));
            }
            self.connection.run(&statement)?;
        }
        Ok(())
    }

    fn last_epoch(&mut self, lineage: &str) -> Result<u64> {
        let Some(log) = self.commit_log.as_ref().filter(|_| self.needs_commit_log) else { return Ok(0) };
        let found = self
            .connection
            .query(&format!("SELECT epoch FROM {log} WHERE sink = ? FOR UPDATE"), &[lineage])?;
        Ok(found.first().copied().unwrap_or(0))
    }

    fn record(&mut self, Epoch { lineage, number, .. }: &Epoch) -> Result<bool> {
        let is_new = self.last_epoch(lineage)? < *number;
        if let Some(log) = self.commit_log.as_ref().filter(|_| is_new && self.needs_commit_log) {
            let statement = format!(
                "INSERT INTO {log} VALUES ('{lineage}', {number}, 0) ON DUPLICATE KEY UPDATE epoch = {number}"
            );
            self.connection.run(&statement)?;
        }
        Ok(is_new)
    }
}
