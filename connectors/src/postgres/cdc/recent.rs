//! A commit is in the log before queries see it, and for long if it waits for a standby.

use std::time::Duration;

use isobar_dataflow::{Error, Result};
use postgres::types::Type as SqlType;

use super::catalog::{self, LEAVES};
use crate::postgres::Connection;

/// The transactions that have not ended yet. One lets go of this lock only after its changes show.
const RUNNING: &str = "SELECT transactionid::text::int8 FROM pg_locks WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock'";
/// With this many transactions in doubt, it asks which of them still are.
const MAX_IN_DOUBT: usize = 1 << 16;

/// The transactions that have been read, and may not show yet.
pub struct Recent(Vec<i64>);

impl Recent {
    /// An earlier run may have read any transaction that is still writing the table.
    pub fn of_earlier_run(connection: &mut Connection) -> Result<Self> {
        let writers = format!(
            "{RUNNING} AND virtualtransaction IN (SELECT virtualtransaction FROM pg_locks JOIN ({LEAVES}) leaf ON relation = leaf.oid)"
        );
        Ok(Self(catalog::ask(connection, &writers)?.iter().map(|row| row.get(0)).collect()))
    }

    pub fn add(&mut self, transaction: u32, connection: &mut Connection) -> Result<()> {
        if self.0.len() >= MAX_IN_DOUBT {
            self.are_visible(connection)?;
        }
        self.0.push(transaction.into());
        Ok(())
    }

    pub fn are_visible(&mut self, connection: &mut Connection) -> Result<bool> {
        if !self.0.is_empty() {
            let statement = format!("{RUNNING} AND transactionid::text::int8 = ANY($1)");
            let running = connection.query(&statement, &[(&self.0, SqlType::INT8_ARRAY)])?;
            self.0 = running.iter().map(|row| row.get(0)).collect();
        }
        Ok(self.0.is_empty())
    }

    /// Waits for the last of them, but not so long that the server would take the job for dead.
    pub fn wait_for(&mut self, transaction: u32, connection: &mut Connection) -> Result<()> {
        const TRIES: usize = 100;
        for _ in 0..TRIES {
            if self.0.last() != Some(&transaction.into()) || self.are_visible(connection)? {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Err(Error::Unavailable(format!("PostgreSQL's transaction {transaction} waits for a standby")))
    }
}
