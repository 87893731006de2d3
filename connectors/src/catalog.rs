//! The list of connectors, and what follows from it: planning, registration, masking and previews.

#[cfg(test)]
mod tests;

use isobar_dataflow::{
    Changes, Component, Connectors, InferredColumns, LookupPlan, Operator, Registry, ResultSpec, SinkPlan,
    SourcePlan, TableSpec, Topology,
};
use isobar_security::Sandbox;
use parking_lot::RwLock;

use crate::connector::{CONNECTOR, Connector};
use crate::options::{Options, Planned};
use crate::results::{self, ResultStyle};
use crate::{blackhole, datagen, filesystem, format, jdbc, kafka, nexmark, print, stdin};

/// In the manual's order.
const BUILT_IN: &[&dyn Connector] = &[
    &kafka::Kafka::Plain,
    &kafka::Kafka::Upsert,
    &jdbc::Jdbc,
    #[cfg(feature = "postgres-cdc")]
    &crate::postgres::cdc::PostgresCdc,
    #[cfg(feature = "mysql")]
    &crate::mysql::cdc::MySqlCdc,
    #[cfg(feature = "iceberg")]
    &crate::iceberg::Iceberg,
    &datagen::DatagenConnector,
    &nexmark::NexmarkConnector,
    &blackhole::Blackhole,
    &filesystem::Filesystem,
    &stdin::Stdin,
    &print::PrintConnector,
];

/// A program's own.
static ADDED: RwLock<Vec<&'static dyn Connector>> = RwLock::new(Vec::new());

/// A connector's name is taken.
#[derive(Debug, thiserror::Error)]
#[error("there is a connector called '{0}' already; give this one another name")]
pub struct DuplicateConnector(&'static str);

/// Adds a program's own connector to those of this process.
pub fn add_connector(connector: impl Connector) -> Result<(), DuplicateConnector> {
    if connectors().iter().any(|known| known.name() == connector.name()) {
        return Err(DuplicateConnector(connector.name()));
    }
    ADDED.write().push(Box::leak(Box::new(connector)));
    Ok(())
}

/// Those that come with isobar, and then those that were added.
pub fn connectors() -> Vec<&'static dyn Connector> {
    [BUILT_IN, &ADDED.read()].concat()
}

/// The keys of the options whose values must never be shown, without the part that names their client or
/// format.
pub fn secret_options() -> Vec<String> {
    let of_connectors = connectors().into_iter().flat_map(|connector| connector.options());
    let of_formats = format::FORMATS.iter().flat_map(|format| format.options());
    let secrets = of_connectors.chain(of_formats).filter(|spec| spec.is_secret);
    secrets
        .map(|spec| spec.key.trim_start_matches("properties.").trim_start_matches("NAME.").to_owned())
        .collect()
}

/// Adds the code of every connector. With a sandbox, they touch no file outside it.
pub fn register(registry: &mut Registry, sandbox: Option<&Sandbox>) {
    for connector in connectors() {
        connector.register(registry, sandbox);
    }
    registry.add_bolt(results::KIND, |parameters| Ok(results::Results::new(parameters)));
}

/// Makes a connector leave no mark: a sink writes nothing, and a source commits no offsets.
pub fn make_read_only(component: &mut Component) {
    let is_connector = |kind: &str| {
        let mut registry = Registry::default();
        register(&mut registry, None);
        registry.has_bolt(kind)
    };
    let is_sink = component.is_sink();
    let operator = &mut component.operator;
    if is_sink && is_connector(&operator.kind) {
        *operator = Operator::new(blackhole::KIND, &blackhole::Blackhole);
    } else if let Some(quiet) = connectors().iter().find_map(|connector| connector.read_only(operator)) {
        *operator = quiet;
    }
}

/// What a job leaves outside that costs something while it stays, as sentences.
pub fn leftovers(topology: &Topology) -> Vec<String> {
    let leftover = |component: &Component| {
        connectors().iter().find_map(|connector| connector.leftover(&component.operator))
    };
    topology.components.iter().filter_map(leftover).collect()
}

/// Plans tables with the connectors of this process.
#[derive(Default)]
pub struct Catalog {
    /// How a query's result is shown.
    pub results: ResultStyle,
    /// Set on a server.
    pub sandbox: Option<Sandbox>,
}

impl Catalog {
    /// Plans the table by the `ability` of its connector. `verb` says what that is, for a connector that
    /// lacks it.
    fn plan<Ability, T>(
        &self,
        table: &TableSpec,
        verb: &str,
        ability: fn(&dyn Connector) -> Option<Ability>,
        plan: impl FnOnce(Ability, &mut Options) -> Planned<T>,
    ) -> Planned<T> {
        let mut options = Options::new(table, self.sandbox.as_ref());
        let name = options.value(&CONNECTOR)?;
        let Some((connector, found)) =
            connector_of(table).and_then(|chosen| Some((chosen, ability(chosen)?)))
        else {
            let able = connectors().into_iter().filter(|connector| ability(*connector).is_some());
            let names = Vec::from_iter(able.map(|connector| format!("'{}'", connector.name()))).join(", ");
            let message = format!("it is not supported to {verb} the connector '{name}'; use one of {names}");
            return Err(options.error(&CONNECTOR, message));
        };
        options.accept_ignored(&connector.options());
        options.tolerate([TableSpec::SCAN_PARALLELISM, TableSpec::SINK_PARALLELISM]);
        let planned = plan(found, &mut options)?;
        options.finish()?;
        Ok(planned)
    }
}

impl Connectors for Catalog {
    fn source(&self, table: &TableSpec, wanted: &[usize]) -> Planned<SourcePlan> {
        self.plan(
            table,
            "read from",
            |connector| connector.source(),
            |plan, options| plan(table, wanted, options),
        )
    }

    fn sink(&self, table: &TableSpec) -> Planned<SinkPlan> {
        self.plan(table, "write to", |connector| connector.sink(), |plan, options| plan(table, options))
    }

    fn infer(&self, table: &TableSpec) -> Planned<Option<InferredColumns>> {
        let infer = connector_of(table).and_then(|connector| connector.inference());
        infer.map(|infer| infer(table, &mut Options::new(table, self.sandbox.as_ref()))).transpose()
    }

    fn changes(&self, table: &TableSpec) -> Changes {
        connector_of(table)
            .and_then(|connector| connector.changes(table))
            .unwrap_or_else(|| format::changes(table))
    }

    fn looks_up(&self, table: &TableSpec) -> bool {
        connector_of(table).is_some_and(|connector| connector.lookup().is_some())
    }

    fn lookup(&self, table: &TableSpec, keys: &[(usize, usize)]) -> Planned<LookupPlan> {
        self.plan(
            table,
            "look up",
            |connector| connector.lookup(),
            |plan, options| plan(table, keys, options),
        )
    }

    fn results(&self, result: &ResultSpec) -> SinkPlan {
        results::plan(self.results, result)
    }
}

fn connector_of(table: &TableSpec) -> Option<&'static dyn Connector> {
    let name = Options::new(table, None).given(&CONNECTOR)?;
    connectors().into_iter().find(|connector| connector.name() == name)
}
