//! What a binary adds to isobar: its classes of components, its topologies, its SQL functions and its connectors.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use isobar_connectors::Connector;
use isobar_relational::UserFunction;
use isobar_topologies::{Builder, Function, Library};

use crate::{Result, Row, Value};

static RUNNING: OnceLock<Application> = OnceLock::new();

/// A program that has every command of `isobar`, and its own components. Its workers are copies of
/// itself, so on a cluster it is also the nimbus and the supervisors.
#[derive(Default)]
pub struct Application {
    pub(crate) library: Library,
    /// As Flux, by name.
    pub(crate) topologies: BTreeMap<String, String>,
    /// What was wrong with the declaration of a function or a connector.
    pub(crate) fault: Option<String>,
}

impl Application {
    /// Adds a topology, whose name `run`, `explain`, `submit` and `update` take in place of a file.
    pub fn topology(mut self, name: &str, build: impl FnOnce(&mut Builder)) -> Self {
        self.topologies.insert(name.to_owned(), Builder::write(&mut self.library, build));
        self
    }

    /// Adds classes for Flux files to name. Those in the application's topologies are there already.
    pub fn classes(mut self, add: impl FnOnce(&mut Library)) -> Self {
        add(&mut self.library);
        self
    }

    /// Adds a scalar function for SQL scripts. Parameters are written as a bolt's fields are, such as
    /// `"delay INT"`, and `body` reads them by name. It must give the same result for the same arguments.
    ///
    /// ```no_run
    /// isobar::Application::default()
    ///     .function("shout", ["text STRING"], "STRING", |row| {
    ///         Ok(row.get::<Option<&str>>("text")?.map(str::to_uppercase))
    ///     })
    ///     .main();
    /// ```
    pub fn function<T: Into<Value<'static>>>(
        mut self,
        name: &str,
        parameters: impl IntoIterator<Item = impl Into<String>>,
        result: &str,
        body: impl Fn(Row) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        let parameters: Vec<_> = parameters.into_iter().map(Into::into).collect();
        match Function::new(name, &parameters, result, Box::new(move |row| body(row).map(Into::into))) {
            Ok(function) => UserFunction {
                name: name.to_owned(),
                parameters: function.parameters().to_vec(),
                result: function.result.clone(),
                body: Box::new(move |batch| function.evaluate(batch)),
            }
            .register(),
            Err(fault) => self.fault = Some(fault.to_string()),
        }
        self
    }

    /// Adds a connector, which tables then choose by its name. [`connector`](crate::connector) has an example.
    pub fn connector(mut self, connector: impl Connector) -> Self {
        if let Err(fault) = isobar_connectors::add_connector(connector) {
            self.fault = Some(fault.to_string());
        }
        self
    }

    /// Makes this the process's application, unless it has one.
    pub(crate) fn install(self) {
        RUNNING.get_or_init(|| self);
    }

    /// The process's application. In a unit test, that is one with nothing added.
    pub(crate) fn running() -> &'static Self {
        RUNNING.get_or_init(Self::default)
    }
}
