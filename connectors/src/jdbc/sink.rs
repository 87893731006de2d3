//! Inserts, upserts and deletes rows, a transaction at a time.
//!
//! Upserts and deletions can be repeated. Deferred rows with no key cannot, so their epochs go in a commit log.

use arrow::array::Array;
use isobar_dataflow::{Batch, Divert, Effects, Error, OutputStatus, Result, TaskInfo};
use isobar_security::Sandbox;

use super::Parameters;
use super::database::{Writer, WriterRole};
use crate::buffered_sink::{BufferedSink, Destination, Epoch, Outbox, SinkMode};

/// The most rows that a writer is given at once.
const STATEMENT_ROWS: usize = 8192;

/// One table, as the destination of a buffered sink.
pub struct JdbcSink {
    table: Parameters,
    sandbox: Option<Sandbox>,
    role: WriterRole,
    /// It is put back after a call only if all went well, so a connection that fails is dropped.
    writer: Option<Box<dyn Writer>>,
    /// The number of the epoch whose rows are in a transaction that is still open.
    open_epoch: Option<u64>,
}

pub fn open(
    (table, mode): (Parameters, SinkMode),
    sandbox: Option<Sandbox>,
) -> Result<BufferedSink<JdbcSink>> {
    let role =
        WriterRole { needs_commit_log: mode.is_deferred && mode.key.is_none(), ..WriterRole::default() };
    Ok(BufferedSink::new(JdbcSink { table, sandbox, role, writer: None, open_epoch: None }, mode))
}

impl JdbcSink {
    /// The writer, in a new transaction.
    fn begin(&mut self) -> Result<Box<dyn Writer>> {
        let connect = || self.table.database.writer(&self.table, &self.role, self.sandbox.as_ref());
        let mut writer = self.writer.take().map_or_else(connect, Ok)?;
        if self.open_epoch.take().is_some() {
            writer.run("ROLLBACK")?;
        }
        if writer.begin()? {
            return Ok(writer);
        }
        Err(Error::Final(format!("a later run of the job writes {}", self.table.name())))
    }

    /// Ends the transaction, and keeps the writer for the next call.
    fn end(&mut self, mut writer: Box<dyn Writer>, statement: &str) -> Result<()> {
        writer.run(statement)?;
        self.writer = Some(writer);
        Ok(())
    }

    /// Deletes the rows that are taken back, and then adds the others.
    fn apply(&self, writer: &mut dyn Writer, rows: &Batch) -> Result<()> {
        let Parameters { columns, key, .. } = &self.table;
        let (added, deleted): (Vec<_>, Vec<_>) = (0..rows.rows).partition(|row| rows.kind(*row).weight() > 0);
        // To a unique index no NULL equals another, so each update would add a row.
        if let Some(at) = key.iter().find(|at| added.iter().any(|row| rows.columns[**at].is_null(*row))) {
            let name = &columns[*at].name;
            return Err(
                format!("`{name}` is in the PRIMARY KEY of {}, and is NULL", self.table.name()).into()
            );
        }
        if !deleted.is_empty() {
            writer.delete(&self.table, rows, &deleted)?;
        }
        if added.is_empty() { Ok(()) } else { writer.add(&self.table, rows, &added) }
    }

    /// Gives the rows that the database took.
    fn send(&self, writer: &mut dyn Writer, rows: &Batch, effects: &mut Effects) -> Result<Vec<Batch>> {
        let sifts = effects.has_dead_letters();
        if sifts {
            writer.check_constraints()?;
        }
        let mut taken = Vec::new();
        for start in (0..rows.rows).step_by(STATEMENT_ROWS) {
            let some = rows.slice(start, STATEMENT_ROWS.min(rows.rows - start));
            taken.extend(effects.isolate_bad_rows(&some, &self.table.columns, &mut |rows| {
                if !sifts {
                    return self.apply(writer, rows).map(|()| rows.clone());
                }
                writer.run("SAVEPOINT sifting")?;
                let applied = self.apply(writer, rows);
                if matches!(applied, Err(Error::Failed(_))) {
                    writer.run("ROLLBACK TO SAVEPOINT sifting")?;
                } else {
                    applied.clone()?;
                }
                writer.run("RELEASE SAVEPOINT sifting")?;
                applied.map(|()| rows.clone())
            })?);
        }
        Ok(taken)
    }
}

impl Destination for JdbcSink {
    fn name(&self) -> String {
        self.table.name()
    }

    fn rows_per_write(&self) -> usize {
        STATEMENT_ROWS
    }

    fn may_repeat(&self) -> bool {
        !self.table.key.is_empty()
    }

    fn resume(&mut self, Outbox { writer: group, closed, .. }: &Outbox, task_info: &TaskInfo) -> Result<()> {
        if self.role.group != *group {
            self.writer = None;
        }
        self.role.sink = task_info.lineage.id.clone();
        self.role.group = group.clone();
        let mut writer = self.begin()?;
        if writer.last_epoch(&group.id)? > *closed {
            OutputStatus::Superseded.check(&self.name())?;
        }
        self.end(writer, "COMMIT")
    }

    /// With no commit log, waiting for a checkpoint would gain rows with no key nothing.
    fn can_defer(&self) -> bool {
        !self.role.needs_commit_log || self.writer.as_ref().is_some_and(|writer| writer.has_commit_log())
    }

    fn needs_one_writer(&self) -> bool {
        self.writer.as_ref().is_some_and(|writer| writer.constraints().rows_can_meet)
    }

    fn write(&mut self, rows: &Batch, effects: &mut Effects) -> Result<()> {
        let mut writer = self.begin()?;
        self.send(&mut *writer, rows, effects)?;
        self.end(writer, "COMMIT")
    }

    fn commit(&mut self, epoch: &Epoch, effects: &mut Effects) -> Result<()> {
        let is_open = self.open_epoch.take_if(|number| *number == epoch.number).is_some();
        let sent = self.writer.take_if(|_| is_open);
        let is_sent = sent.is_some();
        let mut writer = sent.map_or_else(|| self.begin(), Ok)?;
        if !writer.record(epoch)? {
            return self.end(writer, "ROLLBACK");
        }
        if !is_sent {
            self.send(&mut *writer, &epoch.rows, effects)?;
        }
        self.end(writer, "COMMIT")
    }

    /// New rows wait in their transaction, so that they are sent once, unless that could hold another writer
    /// up.
    fn try_out(&mut self, number: u64, rows: &Batch, effects: &mut Effects) -> Result<Batch> {
        let mut writer = self.begin()?;
        let taken = Batch::concat(self.send(&mut *writer, rows, effects)?)?;
        writer.check_constraints()?;
        if self.table.key.is_empty() && !writer.constraints().takes_locks && taken.rows > 0 {
            self.open_epoch = Some(number);
            self.writer = Some(writer);
        } else {
            self.end(writer, "ROLLBACK")?;
        }
        Ok(taken)
    }
}
