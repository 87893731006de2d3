//! `iceberg`: a sink for tables of Iceberg's format version 2.
//!
//! Any number of tasks run the `writer`. At each barrier they finish their `data_file`s and send word of them to the one
//! task of the `committer`. Once the checkpoint is complete, that lists them in a `manifest` and adds one `snapshot`.
//!
//! The `catalog` gives the table's `metadata`, with its `schema` and its `partition` spec. `files` reaches its location.

mod catalog;
mod committer;
mod data_file;
mod files;
mod manifest;
mod metadata;
mod options;
mod partition;
mod schema;
mod snapshot;
mod writer;

use std::collections::BTreeMap;

use isobar_dataflow::{Committer, Operator, Registry, Result, SinkPlan, TableSpec};
use isobar_security::{Sandbox, secrets};
use isobar_types::Field;
use serde::{Deserialize, Serialize};

use crate::buffered_sink::Outbox;
use crate::connector::CONNECTOR;
use crate::{Connector, OptionSpec, Options, PlanSink, Planned, TableOption, table_error};
use metadata::Definition;
use options::CatalogType;

const WRITER: &str = "iceberg-writer";
const COMMITTER: &str = "iceberg-committer";

/// `iceberg`.
pub struct Iceberg;

/// Of the writer and the committer.
#[derive(Clone, Serialize, Deserialize)]
struct Parameters {
    catalog: CatalogType,
    namespace: Vec<String>,
    table: String,
    /// The options of the catalog and the store, with their secrets still unread.
    properties: BTreeMap<String, String>,
    /// With each `TIMESTAMP_LTZ` as a zoned type.
    columns: Vec<Field>,
    /// If it upserts.
    key: Vec<usize>,
    /// What the table is to be if it must be made.
    definition: Definition,
    /// Where the job says, and not the table's properties.
    file_bytes: Option<u64>,
    codec: Option<String>,
}

impl Connector for Iceberg {
    fn name(&self) -> &'static str {
        "iceberg"
    }

    fn options(&self) -> Vec<OptionSpec> {
        [options::of_table(), options::of_services()].concat()
    }

    fn register(&self, registry: &mut Registry, sandbox: Option<&Sandbox>) {
        let [writers, committers] = std::array::from_fn(|_| sandbox.cloned());
        registry.add_bolt(WRITER, move |table| Ok(writer::Writer::new(table, writers.clone())));
        registry.add_bolt(COMMITTER, move |table| Ok(committer::open(table, committers.clone())));
    }

    fn sink(&self) -> Option<PlanSink> {
        Some(plan)
    }
}

fn plan(table: &TableSpec, options: &mut Options) -> Planned<SinkPlan> {
    let upserts = options.get(&options::UPSERTS)?.unwrap_or(!table.key.is_empty());
    if (upserts || table.updating) && table.key.is_empty() {
        let advice = "declare the table's PRIMARY KEY (…) NOT ENFORCED, so that each update finds its row";
        return Err(options.error(&CONNECTOR, format!("the table's rows are updated; {advice}")));
    }
    let upserts = upserts || table.updating;
    options.value(&options::FORMAT_VERSION)?;
    options.value(&options::FILE_FORMAT)?;
    let mut properties = BTreeMap::new();
    for spec in options::of_services().iter().filter(|spec| spec.has_effect) {
        properties.extend(options.given_for(spec).map(|value| (spec.key.clone(), value.to_owned())));
    }
    let parameters = Parameters {
        catalog: catalog::plan(options, &mut properties)?,
        namespace: options.value(&options::DATABASE)?.split('.').map(str::to_owned).collect(),
        table: options.get(&options::TABLE)?.unwrap_or_else(|| table.name.clone()),
        properties,
        columns: table.declared_columns(),
        key: if upserts { table.key.clone() } else { Vec::new() },
        definition: Definition::plan(table, options)?,
        file_bytes: options.get(&options::FILE_BYTES)?,
        codec: options.get(&options::CODEC)?.map(str::to_owned),
    };
    if parameters
        .namespace
        .iter()
        .chain([&parameters.table])
        .any(|name| name.is_empty() || name.contains('/') || name == "..")
    {
        return Err(table_error("'catalog-database' and 'catalog-table' must be names, without a '/'"));
    }
    let name = parameters.name();
    let place = [&options::URI, &options::WAREHOUSE]
        .map(|option| parameters.properties.get(option.key).cloned().unwrap_or_default());
    let is_on_disk = parameters.catalog == CatalogType::Hadoop && !place[1].starts_with("s3");
    let place = format!("{name} in {}", place.join(" ").trim());
    let description = format!("{} {name}", if upserts { "upsert into" } else { "append to" });
    let plan = SinkPlan {
        identity: Some(format!("the rows for {place}")),
        upserts,
        waits: !is_on_disk,
        committer: Some(Committer {
            operator: Operator::new(COMMITTER, &parameters),
            description: format!("commit the files of {name}"),
            identity: Outbox::identity(&place),
        }),
        ..SinkPlan::stateless(Operator::new(WRITER, &parameters), &description)
    };
    Ok(plan.spread(parameters.key))
}

impl Parameters {
    /// What messages call the table.
    fn name(&self) -> String {
        format!("the Iceberg table {}.{}", self.namespace.join("."), self.table)
    }

    /// One of the options of the catalog or the store, with its secrets read.
    fn get(&self, option: &TableOption<String>) -> Result<Option<String>> {
        Ok(self.properties.get(option.key).map(|value| secrets::reveal(value)).transpose()?)
    }
}
