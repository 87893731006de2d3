//! Whether a table can be captured, and what has become of it that its log does not tell.

use std::collections::{BTreeMap, BTreeSet};

use isobar_dataflow::Result;
use postgres::Row;
use postgres::types::Type as SqlType;
use serde::{Deserialize, Serialize};

use crate::cdc::Captured;
use crate::postgres::Connection;

/// The tables that hold the rows of `$1`: its partitions, or else itself.
pub const LEAVES: &str = "
    SELECT * FROM pg_class WHERE relkind <> 'p' AND (oid = $1::regclass OR oid IN (SELECT relid FROM pg_partition_tree($1::regclass)))";
/// The quoted columns of the index `i`, in its order.
const INDEXED: &str = "
    ARRAY(SELECT quote_ident(attname) FROM unnest(i.indkey::int2[]) WITH ORDINALITY k(attnum, n)
        JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum WHERE n <= i.indnkeyatts ORDER BY n)";
const TABLE: &str =
    "SELECT oid, relkind::text, row_security_active(oid) FROM pg_class WHERE oid = $1::regclass";
const COLUMNS: &str = "
    SELECT quote_ident(attname), attnum, a.xmin::text, attgenerated <> '',
        ARRAY(SELECT concat(e.oid, '/', enumlabel) FROM pg_enum e WHERE enumtypid IN (t.oid, typelem, typbasetype))
    FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped";

/// What a table was like when the job last looked.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shape {
    oid: u32,
    /// The tables that the log names for it.
    pub leaves: BTreeSet<u32>,
    /// By their quoted names.
    columns: BTreeMap<String, ColumnShape>,
}

#[derive(Clone, Serialize, Deserialize)]
struct ColumnShape {
    number: i16,
    /// The transaction that last defined it. `ALTER TABLE` can rewrite its values and leave it the same type.
    version: String,
    /// Those of an enum.
    labels: Vec<String>,
}

impl ColumnShape {
    fn has_values_of(&self, earlier: &Self) -> bool {
        (self.number, &self.version) == (earlier.number, &earlier.version)
            && earlier.labels.iter().all(|label| self.labels.contains(label))
    }
}

/// How a table is read in order.
pub struct Ordering {
    /// What follows `FROM`. A table that others inherit from is read without their rows, which its log lacks too.
    pub source: String,
    /// The quoted columns of its key, in the order of their index.
    pub key: Vec<String>,
}

/// Runs a statement whose parameter is the table.
pub fn ask(connection: &mut Connection, statement: &str) -> Result<Vec<Row>> {
    connection.query(statement, &[(&connection.table.clone(), SqlType::TEXT)])
}

fn is_key(columns: &[String], connection: &Connection, table: &Captured) -> bool {
    columns.len() == table.key.len()
        && table.key.iter().all(|at| columns.contains(&connection.columns[*at].name))
}

/// Refuses a table whose rows cannot all be read, or are not told apart by the declared key.
pub fn ordering(connection: &mut Connection, table: &Captured) -> Result<Ordering> {
    let found = &ask(connection, TABLE)?[0];
    let source = match found.get(1) {
        "r" => format!("ONLY {}", connection.table),
        "p" => connection.table.clone(),
        _ => return Err(table.refusal("it is no table; capture those that it is made of")),
    };
    if found.get(2) {
        return Err(table.refusal(
            "row security hides rows from this user that its log would show; grant the user BYPASSRLS",
        ));
    }
    let keys = format!(
        "SELECT {INDEXED} FROM pg_index i WHERE indrelid = $1::regclass AND indimmediate AND (indisprimary OR indisreplident)"
    );
    let mut keys = ask(connection, &keys)?.into_iter().map(|row| row.get::<_, Vec<String>>(0));
    let key = keys.find(|columns| is_key(columns, connection, table)).ok_or_else(|| {
        table.refusal("the declared PRIMARY KEY is not the table's, or that is DEFERRABLE; declare the table's own, or give it one")
    })?;
    Ok(Ordering { source, key })
}

/// Refuses a table whose log would not name the key of a row that is updated or deleted.
pub fn check_identity(connection: &mut Connection, table: &Captured) -> Result<()> {
    let statement = format!(
        "SELECT leaf.oid::regclass::text, {INDEXED} FROM ({LEAVES}) leaf LEFT JOIN pg_index i ON indrelid = leaf.oid
             AND (relreplident = 'd' AND indisprimary OR relreplident = 'i' AND indisreplident)
         WHERE relreplident <> 'f'"
    );
    match ask(connection, &statement)?
        .iter()
        .find(|leaf| !is_key(&leaf.get::<_, Vec<String>>(1), connection, table))
    {
        Some(leaf) => Err(lacks_identity(table, leaf.get(0))),
        None => Ok(()),
    }
}

pub fn lacks_identity(table: &Captured, leaf: &str) -> isobar_dataflow::Error {
    table.refusal(&format!(
        "its log does not name the key of a changed row; run `ALTER TABLE {leaf} REPLICA IDENTITY FULL`"
    ))
}

impl Shape {
    pub fn read(connection: &mut Connection, table: &Captured) -> Result<Self> {
        let found = ask(connection, COLUMNS)?;
        for column in &connection.columns {
            match found.iter().find(|row| row.get::<_, &str>(0) == column.name) {
                None => {
                    return Err(table.refusal(&format!(
                        "it has lost the column {}; take that out of the job",
                        column.name
                    )));
                }
                Some(row) if row.get(3) => {
                    return Err(table.refusal(&format!(
                        "its log lacks the generated column {}; compute that in the job",
                        column.name
                    )));
                }
                Some(_) => {}
            }
        }
        Ok(Self {
            oid: ask(connection, TABLE)?[0].get(0),
            leaves: ask(connection, &format!("SELECT oid FROM ({LEAVES}) leaf"))?
                .iter()
                .map(|row| row.get(0))
                .collect(),
            columns: found
                .iter()
                .map(|row| {
                    (row.get(0), ColumnShape { number: row.get(1), version: row.get(2), labels: row.get(4) })
                })
                .collect(),
        })
    }

    /// Becomes what the table is like now. Fails if rows have gone without a trace, and gives true if some may have
    /// come or changed without one.
    pub fn update(&mut self, connection: &mut Connection, table: &Captured) -> Result<bool> {
        let now = Self::read(connection, table)?;
        if now.oid != self.oid {
            return Err(table.gap("another table has taken its name"));
        }
        if !now.leaves.is_superset(&self.leaves) {
            return Err(table.gap("a partition has been detached or dropped, and its rows with it"));
        }
        let name = |at: &usize| &connection.columns[*at].name;
        let number = |shape: &Self, at| shape.columns.get(name(at)).map(|column| column.number);
        if table.key.iter().any(|at| number(self, at).is_some_and(|old| Some(old) != number(&now, at))) {
            return Err(table.gap("a column of its key has been replaced"));
        }
        let is_altered = connection.columns.iter().any(|column| {
            self.columns
                .get(&column.name)
                .is_none_or(|earlier| !now.columns[&column.name].has_values_of(earlier))
        });
        let new_leaves = Vec::from_iter(now.leaves.difference(&self.leaves).copied());
        let with_rows = "SELECT FROM unnest($1) leaf WHERE pg_relation_size(leaf) > 0";
        let has_new_rows = !new_leaves.is_empty()
            && !connection.query(with_rows, &[(&new_leaves, SqlType::OID_ARRAY)])?.is_empty();
        *self = now;
        Ok(is_altered || has_new_rows)
    }
}
