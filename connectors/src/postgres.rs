//! `jdbc`, for PostgreSQL: a `sink`, a table to `lookup` rows in, and one to `scan` through.
//!
//! Each has one `connection` to the table's `address`. Values are bound as arrays of text and cast to the
//! types in the database's catalog, and rows come back as JSON. Names in a statement are the catalog's own,
//! quoted by the database. Nothing is kept in a session but a lock, so a pooler may stand in between.

mod address;
mod connection;
mod constraints;
mod ledger;
mod lookup;
mod scan;
mod sink;
mod spelling;

use std::time::Duration;

use isobar_dataflow::{LookupPlan, Operator, SinkPlan, SourcePlan, TableSpec};
use isobar_types::Field;
use serde::{Deserialize, Serialize};

use crate::outlet::{Outbox, SinkMode};
use crate::{Options, Planned};
use address::Address;
use lookup::Caching;
pub use lookup::Lookup;
pub use scan::Scan;
pub use sink::open as open_sink;

pub const KIND: &str = "jdbc";
/// The kinds of its operators.
pub const SCAN: &str = "postgres-scan";
pub const LOOKUP: &str = "postgres-lookup";
pub const SINK: &str = "postgres-sink";

pub const SECRETS: &[&str] = &["password"];

const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
const CONNECTIONS: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub struct Parameters {
    address: Address,
    /// As the user would write it in a statement.
    table: String,
    columns: Vec<Field>,
    key: Vec<usize>,
    caching: Option<Caching>,
    max_connections: usize,
    flush_interval: Duration,
}

pub fn plan_source(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let parameters = Parameters::plan(table, options)?;
    Ok(SourcePlan {
        operator: Operator::new(SCAN, &(&parameters, wanted)),
        description: format!("read {}", parameters.name()),
        identity: parameters.name().into(),
        bounded: true,
        backlogged: true,
        exclusive: None,
    })
}

pub fn plan_lookup(table: &TableSpec, keys: &[(usize, usize)], options: &mut Options) -> Planned<LookupPlan> {
    let parameters = Parameters::plan(table, options)?;
    let by = Vec::from_iter(keys.iter().map(|(_, column)| table.columns[*column].name.as_str())).join(", ");
    let cache = parameters
        .caching
        .as_ref()
        .map(|it| format!(", with a cache of {} keys", it.keys))
        .unwrap_or_default();
    Ok(LookupPlan {
        operator: Operator::new(LOOKUP, &(&parameters, keys)),
        description: format!("look up {} by {by}{cache}", parameters.name()),
        max_executors: parameters.max_connections,
    })
}

pub fn plan_sink(table: &TableSpec, options: &mut Options) -> Planned<SinkPlan> {
    let (parameters, upserts) = (Parameters::plan(table, options)?, !table.key.is_empty());
    if table.updating && !upserts {
        let advice = "declare the table's PRIMARY KEY (…) NOT ENFORCED, so that each update finds its row";
        return Err(options.error("connector", format!("the query updates its rows; {advice}")));
    }
    let guarantees = [("exactly-once", true), ("at-least-once", false)];
    let is_exact = options.choice("sink.delivery-guarantee", &guarantees)?.unwrap_or(true);
    // A replay would repeat a row that has no key. It may also skip a row that was written before the crash,
    // and would then never delete it.
    let is_deferred = table.updating || (!upserts && is_exact);
    let patience = Some(parameters.flush_interval).filter(|it| !it.is_zero());
    let mode = SinkMode { key: upserts.then(|| table.key.clone()), is_deferred, patience };
    let description = format!("{} into {}", if upserts { "upsert" } else { "insert" }, parameters.name());
    Ok(SinkPlan {
        identity: Some(Outbox::identity(&parameters.name(), table)),
        upserts,
        waits: true,
        ..SinkPlan::stateless(Operator::new(SINK, &(&parameters, mode)), &description)
    })
}

impl Parameters {
    fn plan(table: &TableSpec, options: &mut Options) -> Planned<Self> {
        options.ignore(&["driver", "sink.parallelism", "sink.max-retries", "lookup.max-retries"]);
        options.ignore(&["sink.buffer-flush.max-rows", "scan.fetch-size", "scan.auto-commit"]);
        let at_least_one = |it: &str| it.trim().parse().ok().filter(|it| (1..=128).contains(it));
        Ok(Self {
            address: Address::plan(options)?,
            table: options.required("table-name")?.to_owned(),
            columns: table.columns.clone(),
            key: table.key.clone(),
            caching: Caching::plan(options)?,
            max_connections: options
                .read("lookup.max-connections", "from 1 to 128", at_least_one)?
                .unwrap_or(CONNECTIONS),
            flush_interval: options.duration("sink.buffer-flush.interval")?.unwrap_or(FLUSH_INTERVAL),
        })
    }

    fn name(&self) -> String {
        format!("the PostgreSQL table {}", self.table)
    }
}
