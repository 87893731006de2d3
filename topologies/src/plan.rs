//! From a Flux file to a topology, or to the reason why it cannot run.
//!
//! Components are put in `order`, and each in turn becomes a `node`. It gets its `edges`; `classes`, with `tables` for
//! connectors, say what it is `resolved` to; and `scaling` bounds its executors. Only then is it known who reads each
//! stream, and the components' parameters can be written.

mod classes;
mod edges;
mod node;
mod order;
mod resolved;
mod scaling;
mod tables;

use std::collections::BTreeMap;

use isobar_dataflow::{ComponentId, Connectors, Topology};
use isobar_security::Sandbox;

use crate::flux::{Flux, Parameters, text_of};
use crate::{DefinitionError, Library, shell};
use node::Node;

/// A shell spout's acks wait for checkpoints, and its next tuples may wait for its acks.
const WITH_A_SHELL_SPOUT: [(&str, &str); 2] =
    [("execution.checkpointing.interval", "1 s"), ("batch.linger", "0 ms")];

/// What a topology is planned for.
pub struct PlanContext<'a> {
    /// The classes that it can name.
    pub library: &'a Library,
    /// Plans its tables.
    pub connectors: &'a dyn Connectors,
    /// Set on a server, where it limits the files and programs that a topology can name.
    pub sandbox: Option<&'a Sandbox>,
    /// Values for its settings and parameters, which beat the file's own.
    pub overrides: &'a BTreeMap<String, String>,
}

/// A topology that can run, with the settings that its file asks for.
pub struct Planned {
    /// Its components, each after those that it reads.
    pub topology: Topology,
    /// The spouts whose rows are all there from the start.
    pub backlogged: Vec<ComponentId>,
    /// The file's `config`, under the overrides.
    pub settings: BTreeMap<String, String>,
    /// The same without them.
    pub own_settings: BTreeMap<String, String>,
    /// The keys among them that the topology has a use for itself, or may have.
    pub claimed: Vec<String>,
    /// Whether any component is a shell spout or a shell bolt.
    pub has_subprocesses: bool,
}

/// Plans the text of a Flux file. It stops at the first thing that is wrong.
pub fn plan(text: &str, context: &PlanContext) -> Result<Planned, DefinitionError> {
    let PlanContext { overrides, sandbox, .. } = context;
    let (mut flux, mut claimed) = Flux::parse(text, &Parameters { given: overrides, sandbox: *sandbox })?;
    let own_settings = flux.config.iter().map(|(key, value)| (key.clone(), text_of(value))).collect();
    flux.config.extend(overrides.iter().map(|(key, value)| (key.clone(), Parameters::typed(value))));
    let mut nodes = Vec::new();
    for (definition, is_spout) in order::sort(&flux)? {
        let node = Node::new(definition, is_spout, &flux, &mut nodes, context);
        let role = if is_spout { "spout" } else { "bolt" };
        nodes.push(node.map_err(|why| format!("the {role} `{}`: {why}", definition.id))?);
    }

    let tasks: BTreeMap<_, _> =
        nodes.iter().map(|node| (node.wiring.id.clone(), node.tasks.clone())).collect();
    let backlogged = (0..nodes.len()).filter(|at| nodes[*at].resolved.backlogged).map(ComponentId).collect();
    let has_shell_spout = nodes.iter().any(|node| node.resolved.is_shell() && node.wiring.sources.is_empty());
    let has_subprocesses = nodes.iter().any(|node| node.resolved.is_shell());
    let committers = Vec::from_iter(nodes.iter().map(|node| node.resolved.committer.clone()));
    let mut topology = Topology {
        components: nodes.into_iter().map(|node| node.finish(&tasks)).collect(),
        ..Topology::default()
    };
    for (at, committer) in committers.into_iter().enumerate() {
        committer.into_iter().for_each(|committer| committer.add_after(ComponentId(at), &mut topology));
    }

    claimed.extend(shell::KEYS.map(str::to_owned));
    Ok(Planned {
        topology,
        backlogged,
        settings: settings(&flux, has_shell_spout),
        own_settings,
        claimed,
        has_subprocesses,
    })
}

/// The file's `config` as text, over the defaults that its components call for.
fn settings(flux: &Flux, has_shell_spout: bool) -> BTreeMap<String, String> {
    let mut settings = BTreeMap::new();
    if has_shell_spout {
        settings.extend(WITH_A_SHELL_SPOUT.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }
    for (key, value) in flux.config.iter().filter(|(_, value)| !value.is_null()) {
        settings.insert(key.clone(), text_of(value));
    }
    settings
}
