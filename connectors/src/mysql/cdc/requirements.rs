//! What a server and a table must be like for the log to have all of the table's changes.

use std::collections::BTreeMap;

use isobar_dataflow::Result;
use mysql::prelude::Queryable;

use super::Parameters;
use super::images::encoding_of;
use crate::cdc::Captured;
use crate::mysql::Connection;
use crate::mysql::primary_key::PrimaryKey;

/// Variables, each with the value that it must have if the server has it.
const REQUIRED: [(&str, &str); 7] = [
    ("log_bin", "ON"),
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_value_options", ""),
    ("log_replica_updates", "ON"),
    ("log_slave_updates", "ON"),
    ("gtid_mode", "ON"),
];
const SEES_EVERY_COLUMN: &str = "SELECT COUNT(*) = MAX(ordinal_position) FROM information_schema.columns WHERE table_schema = ? AND table_name = ?";
const CASCADES: &str = "
    SELECT constraint_name FROM information_schema.referential_constraints WHERE constraint_schema = ? AND table_name = ?
        AND (delete_rule IN ('CASCADE', 'SET NULL') OR update_rule IN ('CASCADE', 'SET NULL'))";

/// The server's global variables.
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn read(connection: &mut Connection) -> Result<Self> {
        let all: Vec<(String, String)> = connection.call(|conn| conn.query("SHOW GLOBAL VARIABLES"))?;
        Ok(Self(all.into_iter().collect()))
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }
}

pub fn check(connection: &mut Connection, variables: &Variables, parameters: &Parameters) -> Result<()> {
    let table = &parameters.table;
    if variables.get("version").contains("MariaDB") {
        return Err(table.refusal("MariaDB's log is not supported"));
    }
    if variables.get("binlog_row_metadata").is_empty() {
        return Err(table.refusal(
            "before MySQL 8.0 the log lacks its columns' signs and character sets; upgrade the server",
        ));
    }
    for (name, required) in REQUIRED {
        if let Some(value) = variables.0.get(name).filter(|value| *value != required) {
            return Err(table.refusal(&format!("the server's {name} is {value}; set it to '{required}'")));
        }
    }
    if connection.query_about_table::<bool>(SEES_EVERY_COLUMN)? != [true] {
        return Err(table.refusal("this user sees only some of its columns, which the log does not name; grant SELECT on the whole table"));
    }
    key(connection, table)?;
    if let Some(column) = connection.columns.iter().find(|column| {
        column.definition.text.as_ref().is_some_and(|(charset, _)| encoding_of(charset).is_none())
    }) {
        return Err(table.refusal(&format!(
            "the character set of {} is not supported; convert it to utf8mb4",
            column.name
        )));
    }
    // Since 9.6 the server cascades by itself, and logs the rows, unless it is told to leave that to InnoDB.
    let logs_cascades = variables.get("innodb_native_foreign_keys") == "OFF";
    if !logs_cascades
        && !parameters.accepts_cascades
        && let Some(name) = connection.query_about_table::<String>(CASCADES)?.first()
    {
        return Err(table.refusal(&format!(
            "the foreign key {name} cascades to its rows, which this server does not log; remove the cascade, or if it \
             never happens, set 'scan.ignore-unlogged-cascades' = 'true'"
        )));
    }
    check_filters(connection, table)
}

/// Refuses a database that the server leaves out of its log.
fn check_filters(connection: &mut Connection, table: &Captured) -> Result<()> {
    let status: Option<mysql::Row> =
        connection.call(|conn| match conn.query_first("SHOW BINARY LOG STATUS") {
            // So it was called before 8.2.
            Err(mysql::Error::MySqlError(error)) if error.code == 1064 => {
                conn.query_first("SHOW MASTER STATUS")
            }
            outcome => outcome,
        })?;
    let [only, ignored] = ["Binlog_Do_DB", "Binlog_Ignore_DB"]
        .map(|name| status.as_ref().and_then(|status| status.get::<String, _>(name)).unwrap_or_default());
    let is_in = |list: &str| list.split(',').any(|name| name == connection.database);
    if is_in(&ignored) || !(only.is_empty() || is_in(&only)) {
        return Err(
            table.refusal("the server's binlog-do-db or binlog-ignore-db leaves its database out of the log")
        );
    }
    Ok(())
}

/// The order of the table's primary key, which must be the declared one.
pub fn key(connection: &mut Connection, table: &Captured) -> Result<PrimaryKey> {
    let indexes = connection.unique_indexes()?;
    let index = indexes.iter().find(|index| index.is_primary && connection.is_on(index, &table.key));
    index.and_then(|index| PrimaryKey::on(index, connection)).ok_or_else(|| {
        table.refusal("the declared PRIMARY KEY is not the table's; declare the table's own, or give it one")
    })
}
