//! `jdbc`: a `sink`, a table to `lookup` rows in, and one to `scan` through. The rest is up to the `database`.

pub mod database;
mod lookup;
mod options;
pub mod scan;
mod sink;

use std::time::Duration;

use isobar_dataflow::Splitting;
use isobar_dataflow::{ColumnFilter, LookupPlan, Operator, Registry, SinkPlan, SourcePlan, TableSpec};
use isobar_security::Sandbox;
use isobar_types::{Field, Type};
use serde::{Deserialize, Serialize};

use crate::buffered_sink::{Outbox, SinkMode};
use crate::connector::CONNECTOR;
use crate::{Connector, OptionSpec, Options, PlanLookup, PlanSink, PlanSource, Planned};
use database::{Address, Database};
use lookup::{Caching, Lookup};
use scan::ranges::Ranges;

const KIND: &str = "jdbc";
/// Each has a connection, and a database has few to spare.
const USUAL_WRITERS: usize = 4;

/// The kinds of its operators, for any database.
const SCAN: &str = "postgres-scan";
const LOOKUP: &str = "postgres-lookup";
const SINK: &str = "postgres-sink";

/// `jdbc`.
pub struct Jdbc;

impl Connector for Jdbc {
    fn name(&self) -> &'static str {
        KIND
    }

    fn options(&self) -> Vec<OptionSpec> {
        options::all()
    }

    fn register(&self, registry: &mut Registry, sandbox: Option<&Sandbox>) {
        let [scans, lookups, sinks] = std::array::from_fn(|_| sandbox.cloned());
        registry.add_boxed_spout(SCAN, move |table| Ok(scan::open(table, scans.clone())));
        registry.add_bolt(LOOKUP, move |table| Ok(Lookup::new(table, lookups.clone())));
        registry.add_bolt(SINK, move |table| sink::open(table, sinks.clone()));
    }

    fn source(&self) -> Option<PlanSource> {
        Some(plan_source)
    }

    fn sink(&self) -> Option<PlanSink> {
        Some(plan_sink)
    }

    fn lookup(&self) -> Option<PlanLookup> {
        Some(plan_lookup)
    }
}

/// Of the scan, the lookup and the sink.
#[derive(Clone, Serialize, Deserialize)]
pub struct Parameters {
    #[serde(default)]
    database: Database,
    address: Address,
    /// As the user would write it in a statement.
    table: String,
    pub columns: Vec<Field>,
    /// The positions of those that are `TIMESTAMP_LTZ`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    instants: Vec<usize>,
    pub key: Vec<usize>,
    caching: Option<Caching>,
    max_connections: usize,
    flush_interval: Duration,
    /// If a scan is divided.
    #[serde(default)]
    pub ranges: Option<Ranges>,
    /// For a scan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<ColumnFilter>,
}

/// A table in a database, and the columns that a job declares for it.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub address: &'a Address,
    /// As the user would write it in a statement.
    pub table: &'a str,
    pub columns: &'a [Field],
    /// The positions of those that are `TIMESTAMP_LTZ`. Only MySQL needs to be told.
    #[cfg_attr(not(feature = "mysql"), expect(dead_code))]
    pub instants: &'a [usize],
}

/// The positions of a table's columns that are `TIMESTAMP_LTZ`.
pub fn instants(table: &TableSpec) -> Vec<usize> {
    let columns = table.declared_columns();
    (0..columns.len()).filter(|at| matches!(columns[*at].kind, Type::Zoned(..))).collect()
}

fn plan_source(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let parameters = Parameters::plan(table, options)?;
    let ranges = &parameters.ranges;
    let in_ranges = ranges.as_ref().map(|ranges| format!(" in {ranges}")).unwrap_or_default();
    let filtered =
        ColumnFilter::describe(&parameters.filters).map(|names| format!(", which filters by {names}"));
    let filtered = filtered.unwrap_or_default();
    Ok(SourcePlan {
        operator: Operator::new(SCAN, &(&parameters, wanted)),
        description: format!("read {}{in_ranges}{filtered}", parameters.name()),
        identity: format!("{}{in_ranges}", parameters.name()).into(),
        bounded: true,
        backlogged: true,
        exclusive: None,
        splitting: if ranges.is_some() { Splitting::Ordered } else { Splitting::None },
    })
}

fn plan_lookup(table: &TableSpec, keys: &[(usize, usize)], options: &mut Options) -> Planned<LookupPlan> {
    let parameters = Parameters::plan(table, options)?;
    let by = Vec::from_iter(keys.iter().map(|(_, column)| table.columns[*column].name.as_str())).join(", ");
    let cache = parameters
        .caching
        .as_ref()
        .map(|caching| format!(", with a cache of {} keys", caching.keys))
        .unwrap_or_default();
    let subject = format!("{} by {by}", parameters.name());
    Ok(LookupPlan {
        operator: Operator::new(LOOKUP, &(&parameters, keys)),
        description: format!("look up {subject}{cache}"),
        subject,
        max_executors: parameters.max_connections,
    })
}

fn plan_sink(table: &TableSpec, options: &mut Options) -> Planned<SinkPlan> {
    let parameters = Parameters::plan(table, options)?;
    let upserts = !table.key.is_empty();
    if table.updating && !upserts {
        let advice = "declare the table's PRIMARY KEY (…) NOT ENFORCED, so that each update finds its row";
        return Err(options.error(&CONNECTOR, format!("the query updates its rows; {advice}")));
    }
    let is_exact = options.value(&options::IS_EXACT)?;
    // A replay would repeat a row that has no key. It may also skip a row that was written before the crash,
    // and would then never delete it.
    let is_deferred = table.updating || (!upserts && is_exact);
    let max_wait = Some(parameters.flush_interval).filter(|interval| !interval.is_zero());
    let mode = SinkMode { key: upserts.then(|| table.key.clone()), is_deferred, max_wait };
    let description = format!("{} into {}", if upserts { "upsert" } else { "insert" }, parameters.name());
    let plan = SinkPlan {
        identity: Some(Outbox::identity(&parameters.name())),
        upserts,
        waits: true,
        ..SinkPlan::stateless(Operator::new(SINK, &(&parameters, mode)), &description)
    };
    // A table that is updated is always as of one checkpoint, which takes one transaction.
    let usual_executors = if table.updating { 1 } else { USUAL_WRITERS };
    Ok(SinkPlan { usual_executors, ..plan.spread(table.key.clone()) })
}

impl Parameters {
    fn plan(table: &TableSpec, options: &mut Options) -> Planned<Self> {
        // A table that is written may be read too.
        options.given(&options::IS_EXACT);
        let address = Address::plan(options)?;
        let database = Database::plan(&address, options)?;
        Ok(Self {
            database,
            address,
            instants: instants(table),
            table: options.value(&options::TABLE)?,
            columns: table.columns.clone(),
            key: table.key.clone(),
            caching: Caching::plan(options)?,
            max_connections: options.value(&options::MAX_CONNECTIONS)?,
            flush_interval: options.value(&options::FLUSH_INTERVAL)?,
            ranges: Ranges::plan(table, options)?,
            filters: table.filters.iter().filter(|filter| database.may_apply(filter)).cloned().collect(),
        })
    }

    /// What messages call the table.
    pub fn name(&self) -> String {
        format!("the {} table {}", self.database.name(), self.table)
    }

    pub fn target(&self) -> Target<'_> {
        Target {
            address: &self.address,
            table: &self.table,
            columns: &self.columns,
            instants: &self.instants,
        }
    }
}
