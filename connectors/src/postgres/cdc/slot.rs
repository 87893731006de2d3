//! The replication slot that keeps a table's changes, and the publication that picks them out.

use isobar_dataflow::{Error, Result};
use pg_walstream::format_lsn;
use postgres::Row;
use postgres::types::Type as SqlType;

use super::Parameters;
use super::catalog::LEAVES;
use crate::postgres::Connection;

const SLOT: &str = "
    SELECT active_pid, (confirmed_flush_lsn - '0/0')::int8, (pg_current_wal_flush_lsn() - restart_lsn)::int8,
        database IS NOT DISTINCT FROM current_database()
    FROM pg_replication_slots WHERE slot_name = $1";

/// A slot as the server has it.
pub struct Slot {
    reader: Option<i32>,
    confirmed: u64,
    /// `None` if the server has given up its log.
    pub held_bytes: Option<u64>,
    is_in_database: bool,
}

impl Slot {
    pub fn find(connection: &mut Connection, parameters: &Parameters) -> Result<Option<Self>> {
        let number = |row: &Row, at| row.get::<_, Option<i64>>(at).map(|number| number.max(0) as u64);
        Ok(connection.query(SLOT, &[(&parameters.slot, SqlType::TEXT)])?.first().map(|row| Self {
            reader: row.get(0),
            confirmed: number(row, 1).unwrap_or(u64::MAX),
            held_bytes: number(row, 2),
            is_in_database: row.get(3),
        }))
    }

    /// It may be the job's own last connection, whose end the server has yet to notice.
    fn check_free(&self, parameters: &Parameters) -> Result<()> {
        let Some(process) = self.reader else { return Ok(()) };
        Err(Error::Unavailable(format!(
            "PostgreSQL's process {process} reads the slot {}; each captured table needs its own 'slot.name'",
            parameters.slot
        )))
    }
}

/// Makes the publication and a new slot, in place of one that an earlier job had for this table. Gives where it starts.
pub fn create(connection: &mut Connection, parameters: &Parameters) -> Result<u64> {
    let Parameters { table, slot, .. } = parameters;
    if connection.query("SELECT WHERE current_setting('wal_level') = 'logical'", &[])?.is_empty() {
        return Err(
            table.refusal("the server's log lacks rows; set its wal_level to logical, and restart it")
        );
    }
    let publication = parameters.publication();
    let existing = Slot::find(connection, parameters)?;
    let is_published = membership(connection, parameters)?.is_some();
    let is_named = !connection
        .query("SELECT FROM pg_publication WHERE pubname = $1", &[(&publication, SqlType::TEXT)])?
        .is_empty();
    if parameters.publication.is_some() && !is_published {
        return Err(table.refusal(&format!(
            "the publication {publication} does not give all its changes; it must have the table, with every operation and \
             column, no filter, and no publish_via_partition_root"
        )));
    }
    // Only the job's own publication shows whose a slot is.
    let is_own = is_published && parameters.publication.is_none();
    if existing.as_ref().is_some_and(|slot| !slot.is_in_database || !is_own) {
        return Err(table.refusal(&format!(
            "the slot {slot} is there for another table or job; choose another 'slot.name', or if nothing needs it, run \
             `SELECT pg_drop_replication_slot('{slot}')`"
        )));
    }
    if let Some(existing) = existing {
        existing.check_free(parameters)?;
        connection.run(&format!("SELECT pg_drop_replication_slot('{slot}')"))?;
    }
    if !is_published {
        if is_named {
            return Err(table.refusal(&format!(
                "the publication {publication} is there for another table; choose another 'slot.name', or if nothing needs it, drop it"
            )));
        }
        let made =
            connection.run(&format!("CREATE PUBLICATION {publication} FOR TABLE ONLY {}", connection.table));
        made.map_err(|error| match error {
            Error::Final(why) => table.refusal(&format!(
                "{why}; have its owner publish it, and name that in 'debezium.publication.name'"
            )),
            // Another table with this slot was quicker, which the next try will tell.
            other => Error::Unavailable(other.to_string()),
        })?;
    }
    let create = "SELECT (lsn - '0/0')::int8 FROM pg_create_logical_replication_slot($1, 'pgoutput')";
    let start = connection.query(create, &[(slot, SqlType::TEXT)])?[0].get::<_, i64>(0);
    tracing::warn!("{}", parameters.leftover());
    Ok(start as u64)
}

/// Fails unless the slot still has all that follows this place in the log.
pub fn check(connection: &mut Connection, parameters: &Parameters, place: u64) -> Result<()> {
    let Parameters { table, slot: name, .. } = parameters;
    let lost = |why: String| {
        table.gap(&format!("it has read the log up to {}, and the slot {name} {why}", format_lsn(place)))
    };
    match Slot::find(connection, parameters)?.filter(|slot| slot.is_in_database) {
        None => Err(lost("is gone".into())),
        Some(Slot { held_bytes: None, .. }) => {
            Err(lost("has lost what follows, by max_slot_wal_keep_size".into()))
        }
        Some(Slot { confirmed, .. }) if confirmed > place => Err(lost(format!(
            "goes on only from {}, so the changes in that gap are lost",
            format_lsn(confirmed)
        ))),
        Some(slot) => slot.check_free(parameters),
    }
}

/// Something that stays the same for as long as the publication gives all the table's changes. `None` if it does not.
pub fn membership(connection: &mut Connection, parameters: &Parameters) -> Result<Option<String>> {
    let statement = format!(
        "SELECT concat(p.oid, '/', (SELECT r.oid FROM pg_publication_rel r WHERE prpubid = p.oid AND prrelid = $1::regclass))
         FROM pg_publication p WHERE pubname = $2 AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT EXISTS (
             SELECT relnamespace::regnamespace::text, relname FROM ({LEAVES}) leaf EXCEPT
             SELECT quote_ident(schemaname), tablename FROM pg_publication_tables t
             WHERE t.pubname = $2 AND to_jsonb(t)->>'rowfilter' IS NULL AND (to_jsonb(t)->'attnames' IS NULL
                 OR $3 <@ ARRAY(SELECT quote_ident(jsonb_array_elements_text(to_jsonb(t)->'attnames')))))"
    );
    let names = [connection.table.clone(), parameters.publication()];
    let columns = Vec::from_iter(connection.columns.iter().map(|column| column.name.clone()));
    let found = connection.query(
        &statement,
        &[(&names[0], SqlType::TEXT), (&names[1], SqlType::TEXT), (&columns, SqlType::TEXT_ARRAY)],
    )?;
    Ok(found.first().map(|row| row.get(0)))
}

/// Drops the slot and the job's own publication, once the job's connection has let go of them.
pub fn tear_down(connection: &mut Connection, parameters: &Parameters) -> Result<()> {
    const TRIES: usize = 50;
    for _ in 0..TRIES {
        if Slot::find(connection, parameters)?.is_some_and(|slot| slot.reader.is_some()) {
            connection.run("SELECT pg_sleep(0.05)")?;
        }
    }
    if membership(connection, parameters)?.is_none() {
        return Ok(());
    }
    parameters.tear_down().iter().try_for_each(|statement| connection.run(statement))
}
