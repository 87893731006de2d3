//! Where rows come from and go to.
//!
//! A [`Connector`] is one module, and one line in the `catalog`. It declares its [`options!`] once.
//!
//! Read them in this order:
//!
//! - `connector` is the trait, `options` reads a table's `WITH (…)`, and `catalog` plans tables with both.
//! - `blackhole`, `print`, `datagen` and `nexmark` are small connectors that touch nothing outside.
//! - `format` turns bytes into columns and back. `stdin` reads it from a `pipe`, and `filesystem` from files.
//! - `kafka`, `jdbc` and `iceberg` are services, whose sinks share a `buffered_sink`.
//! - `postgres` and `mysql` are the databases behind `jdbc`, and behind the change capture in `cdc`.
//! - `oauth` and `sigv4` prove to a service who the job is.
//! - `results` prints what a `SELECT` gives on the `console`.
//! - `stored` has the forms in which checkpoints keep their state.

mod blackhole;
mod buffered_sink;
mod catalog;
#[cfg(any(feature = "mysql", feature = "postgres-cdc"))]
mod cdc;
mod connector;
mod console;
mod datagen;
mod filesystem;
mod format;
#[cfg(feature = "iceberg")]
mod iceberg;
mod jdbc;
mod kafka;
#[cfg(feature = "mysql")]
mod mysql;
mod nexmark;
mod numbers;
mod oauth;
mod options;
mod pipe;
mod postgres;
mod print;
mod results;
mod sigv4;
mod stdin;
mod stored;

pub use catalog::{
    Catalog, DuplicateConnector, add_connector, connectors, leftovers, make_read_only, register,
    secret_options,
};
pub use connector::{Connector, InferColumns, PlanLookup, PlanSink, PlanSource};
pub use format::QuoteError;
pub use format::sheet::{Sheet, SheetError, SheetOptions};
pub use isobar_types::option_type;
pub use options::declaration::{DefaultValue, OptionSpec, TableOption, ignored, option};
pub use options::{Options, Planned, table_error};
pub use results::{ResultFormat, ResultStyle, table};

/// An error with its causes, which libraries keep out of its own text.
fn explain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    Vec::from_iter(causes.map(ToString::to_string)).join(": ")
}

/// Whether a request that has failed so is worth another try.
fn is_passing(status: reqwest::StatusCode) -> bool {
    use reqwest::StatusCode as Code;
    status.is_server_error() || matches!(status, Code::REQUEST_TIMEOUT | Code::TOO_MANY_REQUESTS)
}
