//! What a binary has besides SQL: its classes of components, and its topologies.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::OnceLock;

use isobar_topologies::{Builder, Library};

static RUNNING: OnceLock<Application> = OnceLock::new();

/// A program that has every command of `isobar`, and its own components. Its workers are copies of
/// itself, so on a cluster it is also the nimbus and the supervisors.
#[derive(Default)]
pub struct Application {
    pub(crate) library: Library,
    /// As Flux, by name.
    pub(crate) topologies: BTreeMap<String, String>,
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

    /// Does what the command line says. Call it once, and first: workers and subprocesses start here too.
    pub fn main(self) -> ExitCode {
        RUNNING.get_or_init(|| self);
        crate::command::main()
    }

    pub(crate) fn running() -> &'static Self {
        RUNNING.get_or_init(Self::default)
    }
}
