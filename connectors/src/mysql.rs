//! MySQL: the `reader` and the `writer` of a `jdbc` table, and its change capture in `cdc`.
//!
//! Each has one `connection` to the table's `address`. A `column` reads values and spells them as literals, and a
//! table is read in the order of its `primary_key`. `tokens` takes apart what the server or the user has spelt.

mod address;
pub mod cdc;
mod column;
mod connection;
mod primary_key;
mod reader;
mod tokens;
mod writer;

pub use address::ConnectionSettings;
pub use connection::Connection;
pub use writer::Session;
