//! From a Flux file to a topology, or to the reason why it cannot run.
//!
//! Components are put in `order`. Each in turn gets its `edges`, and then says as a `node` what it emits.
//! Only then is it known who reads each stream, and the components' parameters can be written.

mod classes;
mod edges;
mod node;
mod order;
mod tables;

use std::collections::BTreeMap;

use isobar_dataflow::{ComponentId, Connectors, Topology};
use isobar_security::Sandbox;

use crate::flux::{Flux, Parameters, text_of};
use crate::{Library, shell};
use node::Node;

/// A shell spout's acks wait for checkpoints, and its next tuples may wait for its acks.
const WITH_A_SHELL_SPOUT: [(&str, &str); 2] =
    [("execution.checkpointing.interval", "1 s"), ("batch.linger", "0 ms")];

/// What a topology is planned for.
pub struct Surroundings<'a> {
    pub library: &'a Library,
    pub connectors: &'a dyn Connectors,
    /// Set on a server.
    pub sandbox: Option<&'a Sandbox>,
    pub overrides: &'a BTreeMap<String, String>,
}

pub struct Planned {
    pub topology: Topology,
    /// The spouts whose rows are all there from the start.
    pub backlogged: Vec<ComponentId>,
    /// The file's `config`, under the overrides.
    pub settings: BTreeMap<String, String>,
    /// The same without them.
    pub own_settings: BTreeMap<String, String>,
    /// The keys among them that the topology has a use for itself, or may have.
    pub claimed: Vec<String>,
    pub has_subprocesses: bool,
}

pub fn plan(text: &str, surroundings: &Surroundings) -> Result<Planned, String> {
    let Surroundings { overrides, sandbox, .. } = surroundings;
    let (mut flux, mut claimed) = Flux::parse(text, &Parameters { given: overrides, sandbox: *sandbox })?;
    let own_settings = flux.config.iter().map(|(key, value)| (key.clone(), text_of(value))).collect();
    flux.config.extend(overrides.iter().map(|(key, value)| (key.clone(), Parameters::typed(value))));
    let mut nodes = Vec::new();
    for (definition, is_spout) in order::sort(&flux)? {
        let node = Node::new(definition, is_spout, &flux, &mut nodes, surroundings);
        let role = if is_spout { "spout" } else { "bolt" };
        nodes.push(node.map_err(|why| format!("the {role} `{}`: {why}", definition.id))?);
    }

    let tasks: BTreeMap<_, _> = nodes.iter().map(|it| (it.wiring.id.clone(), it.tasks.clone())).collect();
    let backlogged = (0..nodes.len()).filter(|at| nodes[*at].resolved.backlogged).map(ComponentId).collect();
    let has_shell_spout = nodes.iter().any(|node| node.resolved.is_shell() && node.wiring.sources.is_empty());
    let has_subprocesses = nodes.iter().any(|node| node.resolved.is_shell());
    let topology = Topology { components: nodes.into_iter().map(|node| node.finish(&tasks)).collect() };

    let defaults = WITH_A_SHELL_SPOUT
        .iter()
        .filter(|_| has_shell_spout)
        .map(|(key, it)| (key.to_string(), it.to_string()));
    let config =
        flux.config.iter().filter(|(_, value)| !value.is_null()).map(|(key, it)| (key.clone(), text_of(it)));
    claimed.extend(shell::KEYS.map(str::to_owned));
    Ok(Planned {
        topology,
        backlogged,
        settings: defaults.chain(config).collect(),
        own_settings,
        claimed,
        has_subprocesses,
    })
}
