//! PostgreSQL: the `reader` and the `writer` of a `jdbc` table, and its change capture in `cdc`.
//!
//! Each has one `connection` to the table's `address`. Values are bound as arrays of text and cast to the
//! types in the database's catalog, and rows come back as JSON. Names in a statement are the catalog's own,
//! quoted by the database. For `jdbc`, nothing is kept in a session but a lock, so a pooler may stand in between.
//!
//! A `literal` is a value as text. A scan has `filters`. A writer looks at its table's `constraints`, and may keep a
//! `commit_log`.

mod address;
#[cfg(feature = "postgres-cdc")]
pub mod cdc;
mod commit_log;
mod connection;
mod constraints;
pub mod filters;
mod literal;
mod reader;
mod writer;

pub use address::ConnectionSettings;
pub use connection::Connection;
pub use writer::Session;
