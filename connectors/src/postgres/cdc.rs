//! `postgres-cdc`: a table's changes by logical replication, with the server's own `pgoutput`.
//!
//! The `catalog` says whether the table can be captured, and what has become of it. A `slot` and a publication keep its
//! changes, which the `log` decodes from a `stream`. The `copier` reads the table. Both have `values` in the same text.

mod catalog;
mod copier;
mod log;
mod options;
mod recent;
mod slot;
mod stream;
mod values;

use isobar_dataflow::{Bookmark, Changes, Operator, Registry, Result, SourcePlan, TableSpec};
use isobar_security::Sandbox;
use serde::{Deserialize, Serialize};

use super::Connection;
use super::literal::quote;
use crate::cdc::spout::CaptureSpout;
use crate::cdc::{self, Capture, Captured, Copier, Log, Naming, Startup};
use crate::jdbc::database::Database;
use crate::{Connector, OptionSpec, Options, PlanSource, Planned};

const KIND: &str = "postgres-cdc";

/// `postgres-cdc`.
pub struct PostgresCdc;

#[derive(Clone, Serialize, Deserialize)]
struct Parameters {
    table: Captured,
    slot: String,
    /// If the user has made one.
    publication: Option<String>,
}

#[derive(Clone)]
struct PostgresCapture {
    parameters: Parameters,
    sandbox: Option<Sandbox>,
}

impl Connector for PostgresCdc {
    fn name(&self) -> &'static str {
        KIND
    }

    fn options(&self) -> Vec<OptionSpec> {
        [cdc::options::all(), options::all()].concat()
    }

    fn register(&self, registry: &mut Registry, sandbox: Option<&Sandbox>) {
        let sandbox = sandbox.cloned();
        registry.add_spout(KIND, move |parameters| {
            Ok(CaptureSpout::new(PostgresCapture { parameters, sandbox: sandbox.clone() }))
        });
    }

    fn source(&self) -> Option<PlanSource> {
        Some(plan)
    }

    fn changes(&self, _: &TableSpec) -> Option<Changes> {
        Some(Changes::Upserts)
    }

    /// A snapshot needs no slot.
    fn read_only(&self, source: &Operator) -> Option<Operator> {
        let mut parameters = parameters_of(source)?;
        parameters.table.startup = Startup::Snapshot;
        Some(Operator::new(KIND, &parameters))
    }

    fn leftover(&self, source: &Operator) -> Option<String> {
        parameters_of(source)
            .filter(|parameters| parameters.table.startup != Startup::Snapshot)
            .map(|parameters| parameters.leftover())
    }
}

fn parameters_of(operator: &Operator) -> Option<Parameters> {
    (operator.kind == KIND).then(|| operator.parse().ok())?
}

fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let database = options.value(&cdc::options::DATABASE)?;
    let schema = options.value(&options::SCHEMA)?;
    let name = options.value(&cdc::options::TABLE)?;
    let location =
        cdc::location(&options.value(&cdc::options::HOST)?, options.value(&options::PORT)?, &database);
    let query = cdc::url_query([
        ("sslmode", options.get(&options::SSL_MODE)?),
        ("sslrootcert", options.get(&options::AUTHORITY)?),
    ]);
    let naming = Naming {
        database: Database::Postgres,
        url: format!("jdbc:postgresql://{location}?{query}"),
        table: format!("{}.{}", quote(&schema), quote(&name)),
        parts: &[("database_name", &database), ("schema_name", &schema), ("table_name", &name)],
    };
    let table = Captured::plan(table, wanted, naming, options)?;
    table.check_types(values::can_read)?;
    let parameters = Parameters {
        table,
        slot: options.value(&options::SLOT)?,
        publication: options.get(&options::PUBLICATION)?,
    };
    let plan = parameters.table.source_plan(Operator::new(KIND, &parameters));
    let exclusive = (!plan.bounded).then(|| format!("the slot {} of {location}", parameters.slot));
    Ok(SourcePlan { exclusive, ..plan })
}

impl Parameters {
    fn publication(&self) -> String {
        self.publication.clone().unwrap_or_else(|| format!("isobar_{}", self.slot))
    }

    /// The statements that remove what a capture has set up.
    fn tear_down(&self) -> Vec<String> {
        let publication =
            self.publication.is_none().then(|| format!("DROP PUBLICATION {}", self.publication()));
        [format!("SELECT pg_drop_replication_slot('{}')", self.slot)].into_iter().chain(publication).collect()
    }

    fn leftover(&self) -> String {
        format!(
            "The replication slot {} of {} holds back the server's log, and fills its disk while no job reads it. Once no \
             job will, run `{};`.",
            self.slot,
            self.table.name,
            self.tear_down().join("; ")
        )
    }
}

impl PostgresCapture {
    fn connect(&self) -> Result<Connection> {
        let mut connection = Connection::open(self.table().target(), self.sandbox.as_ref())?;
        connection.run(values::SETTINGS)?;
        Ok(connection)
    }
}

impl Capture for PostgresCapture {
    fn table(&self) -> &Captured {
        &self.parameters.table
    }

    fn open_log(&self, from: Option<&Bookmark>) -> Result<Box<dyn Log>> {
        Ok(Box::new(log::PostgresLog::open(self.clone(), from.map(Bookmark::read).transpose()?)?))
    }

    fn open_copier(&self) -> Result<Box<dyn Copier>> {
        Ok(Box::new(copier::PostgresCopier::open(self)?))
    }

    fn tear_down(&self) -> Result<()> {
        if self.table().startup == Startup::Snapshot {
            return Ok(());
        }
        slot::tear_down(&mut self.connect()?, &self.parameters)
    }
}
