//! `mysql-cdc`: a table's changes from the binary log, which is followed by its `gtids`.
//!
//! The `requirements` say whether the table can be captured. The `log` reads events, and `images` decodes their rows. Those
//! do not name their columns, so the job keeps the table's `layout`, and follows each `statement` that alters it. The
//! `copier` reads the table.

mod copier;
mod gtids;
mod images;
mod layout;
mod log;
mod options;
mod requirements;
mod statement;

use isobar_dataflow::{Bookmark, Changes, Operator, Registry, Result, SourcePlan, TableSpec};
use isobar_security::Sandbox;
use isobar_types::Layout;
use serde::{Deserialize, Serialize};

use super::Connection;
use super::tokens::quote;
use crate::cdc::spout::CaptureSpout;
use crate::cdc::{self, Capture, Captured, Copier, Log, Naming};
use crate::jdbc::database::Database;
use crate::{Connector, OptionSpec, Options, PlanSource, Planned};

const KIND: &str = "mysql-cdc";

/// `mysql-cdc`.
pub struct MySqlCdc;

#[derive(Clone, Serialize, Deserialize)]
struct Parameters {
    table: Captured,
    accepts_cascades: bool,
}

#[derive(Clone)]
struct MySqlCapture {
    parameters: Parameters,
    sandbox: Option<Sandbox>,
}

impl Connector for MySqlCdc {
    fn name(&self) -> &'static str {
        KIND
    }

    fn options(&self) -> Vec<OptionSpec> {
        [cdc::options::all(), options::all()].concat()
    }

    fn register(&self, registry: &mut Registry, sandbox: Option<&Sandbox>) {
        let sandbox = sandbox.cloned();
        registry.add_spout(KIND, move |parameters| {
            Ok(CaptureSpout::new(MySqlCapture { parameters, sandbox: sandbox.clone() }))
        });
    }

    fn source(&self) -> Option<PlanSource> {
        Some(plan)
    }

    fn changes(&self, _: &TableSpec) -> Option<Changes> {
        Some(Changes::Upserts)
    }
}

fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let database = options.value(&cdc::options::DATABASE)?;
    let name = options.value(&cdc::options::TABLE)?;
    let location =
        cdc::location(&options.value(&cdc::options::HOST)?, options.value(&options::PORT)?, &database);
    let query = cdc::url_query([
        ("connectionTimeZone", options.get(&options::ZONE)?),
        ("sslMode", options.get(&options::SSL_MODE)?),
        ("useSSL", options.get(&options::USES_SSL)?),
        ("serverSslCert", options.get(&options::AUTHORITY)?),
    ]);
    let naming = Naming {
        database: Database::MySql,
        url: format!("jdbc:mysql://{location}?{query}"),
        table: quote(&name),
        parts: &[("database_name", &database), ("table_name", &name)],
    };
    let table = Captured::plan(table, wanted, naming, options)?;
    table.check_types(|kind| kind.layout() != Layout::Nested)?;
    let parameters = Parameters { table, accepts_cascades: options.value(&options::ACCEPTS_CASCADES)? };
    Ok(parameters.table.source_plan(Operator::new(KIND, &parameters)))
}

impl MySqlCapture {
    fn connect(&self) -> Result<Connection> {
        Connection::open(self.table().target(), self.sandbox.as_ref())
    }
}

impl Capture for MySqlCapture {
    fn table(&self) -> &Captured {
        &self.parameters.table
    }

    fn open_log(&self, from: Option<&Bookmark>) -> Result<Box<dyn Log>> {
        Ok(Box::new(log::MySqlLog::open(self.clone(), from.map(Bookmark::read).transpose()?)?))
    }

    fn open_copier(&self) -> Result<Box<dyn Copier>> {
        Ok(Box::new(copier::MySqlCopier::open(self)?))
    }
}
