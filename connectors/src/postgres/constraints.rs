//! What a table's constraints and triggers mean for rows that are held back from it.

use isobar_dataflow::Result;
use postgres::types::Type as SqlType;

use super::connection::Connection;
use crate::jdbc::database::Constraints;

/// Takes the table and its written columns, both quoted, and whether the sink has a key.
const FIND: &str = "
    WITH written AS (
        SELECT array_agg(attnum) AS columns FROM pg_attribute WHERE attrelid = $1::regclass AND quote_ident(attname) = ANY($2)),
    conflicts AS (
        SELECT count(*) AS indexes FROM pg_index, written WHERE indrelid = $1::regclass AND (indisunique OR indisexclusion)
            AND (indkey::int2[] && columns OR indexprs IS NOT NULL))
    SELECT
        EXISTS (SELECT FROM pg_constraint WHERE confrelid = t.oid AND confkey && columns),
        relkind <> 'r' OR relhastriggers OR relhasrules OR indexes > 0,
        relhasrules OR indexes > $3::int
            OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = t.oid AND confrelid = t.oid)
            OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = t.oid AND NOT tgisinternal)
    FROM pg_class t, written, conflicts WHERE t.oid = $1::regclass";

/// Reads them from the catalog.
pub fn of(connection: &mut Connection, has_key: bool) -> Result<Constraints> {
    let table = connection.table.clone();
    let columns = Vec::from_iter(connection.columns.iter().map(|column| column.name.clone()));
    connection.begin()?;
    let found = connection.query(
        FIND,
        &[(&table, SqlType::TEXT), (&columns, SqlType::TEXT_ARRAY), (&has_key, SqlType::BOOL)],
    )?;
    connection.run("COMMIT")?;
    let holds = |at: usize| found.iter().any(|row| row.get(at));
    Ok(Constraints { is_referenced: holds(0), takes_locks: holds(1), rows_can_meet: holds(2) })
}
