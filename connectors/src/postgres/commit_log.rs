//! The table in which sinks with no key note their last epoch, in the transaction that writes its rows.

use isobar_dataflow::{Error, Result};
use postgres::types::Type as SqlType;

use super::connection::Connection;
use crate::buffered_sink::Epoch;

/// Its name beside the user's table, whether it is there, and whether this role may make it.
const FIND: &str = "
    SELECT name, to_regclass(name) IS NOT NULL, has_schema_privilege(relnamespace, 'CREATE')
    FROM pg_class, LATERAL (SELECT relnamespace::regnamespace || '.isobar_commits') ledger(name)
    WHERE oid = $1::regclass";
/// Whether this role may read and write it.
const MAY_USE: &str =
    "SELECT bool_and(has_table_privilege($1, it)) FROM unnest('{SELECT, INSERT, UPDATE}'::text[]) it";
const COLUMNS: &str =
    "sink text PRIMARY KEY, epoch bigint NOT NULL, committed timestamptz NOT NULL DEFAULT now()";

/// The table `isobar_commits`, in the schema of the user's.
pub struct CommitLog {
    /// Quoted, and with its schema.
    name: String,
}

impl CommitLog {
    /// Makes the table if it must. `None` if the role lacks the rights.
    pub fn open(connection: &mut Connection) -> Result<Option<Self>> {
        connection.begin()?;
        // Two sinks that made it at once would fail one of them.
        connection.run("SELECT pg_advisory_xact_lock(hashtext('isobar_commits'))")?;
        let table = connection.table.clone();
        let found = connection.query(FIND, &[(&table, SqlType::TEXT)])?;
        let found =
            found.first().ok_or_else(|| Error::Final(format!("the table {table} has been dropped")))?;
        let name: String = found.get(0);
        let exists: bool = found.get(1);
        let may_create: bool = found.get(2);
        let is_usable = match exists {
            true => connection.query(MAY_USE, &[(&name, SqlType::TEXT)])?.iter().any(|row| row.get(0)),
            false if may_create => {
                connection.run(&format!("CREATE TABLE {name} ({COLUMNS})")).map(|()| true)?
            }
            false => false,
        };
        connection.run("COMMIT")?;
        if !is_usable {
            tracing::warn!(
                "A crash can repeat rows in {table}, since this role cannot write {name}. Run `CREATE TABLE \
                 IF NOT EXISTS {name} ({COLUMNS})`, and grant it SELECT, INSERT and UPDATE on that."
            );
        }
        Ok(is_usable.then_some(Self { name }))
    }

    /// The number of the last epoch that the lineage has committed, or 0.
    pub fn last_epoch(&self, connection: &mut Connection, lineage: &str) -> Result<u64> {
        let statement = format!("SELECT epoch FROM {} WHERE sink = $1", self.name);
        let found = connection.query(&statement, &[(&lineage, SqlType::TEXT)])?;
        Ok(found.first().map_or(0, |row| row.get::<_, i64>(0) as u64))
    }

    /// Notes the epoch in the open transaction. Returns false if it has been committed before.
    pub fn record(&self, connection: &mut Connection, epoch: &Epoch) -> Result<bool> {
        let statement = format!(
            "INSERT INTO {} AS known (sink, epoch) VALUES ($1, $2)
             ON CONFLICT (sink) DO UPDATE SET epoch = $2, committed = now() WHERE known.epoch < $2 RETURNING 1",
            self.name
        );
        let number = epoch.number as i64;
        let changed =
            connection.query(&statement, &[(&epoch.lineage, SqlType::TEXT), (&number, SqlType::INT8)])?;
        Ok(!changed.is_empty())
    }
}
