//! Spouts and bolts in other languages, over Storm's multilang protocol.
//!
//! `frames` are the messages. A `subprocess` is one process with its pipes, and `usage` measures it. A `program` is a
//! subprocess through its handshakes and restarts, and counts the `syncs` that it owes. `bolt` and `spout` give tuples
//! their guarantee, the spout by tracking their `trees`.

mod bolt;

mod frames;
mod program;
mod spout;
mod subprocess;
mod syncs;
mod trees;
mod usage;

use std::time::Duration;

use isobar_dataflow::{Error, Registry};
use isobar_security::Sandbox;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::DefinitionError;
use crate::flux::text_of;
use crate::wiring::Wired;
pub use subprocess::{TETHER_COMMAND, tether};

/// The kind of the operators that are subprocesses.
pub const KIND: &str = "shell";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The keys of a topology's `config` that have Storm's meaning here.
pub const KEYS: [&str; 6] = [MESSAGE_TIMEOUT, SUBPROCESS_TIMEOUT, TICK, MAX_PENDING, ACKERS, ENVIRONMENT];
const ENVIRONMENT: &str = "topology.environment";
const MESSAGE_TIMEOUT: &str = "topology.message.timeout.secs";
const SUBPROCESS_TIMEOUT: &str = "topology.subprocess.timeout.secs";
const TICK: &str = "topology.tick.tuple.freq.secs";
const MAX_PENDING: &str = "topology.max.spout.pending";
const ACKERS: &str = "topology.acker.executors";

/// A shell component's command, and what the topology's `config` says of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ShellSpec {
    pub command: Vec<String>,
    environment: Vec<(String, String)>,
    /// Is passed on in the handshake.
    conf: Map<String, Value>,
    message_timeout: Duration,
    /// How long a subprocess that owes an answer may be silent.
    #[serde(rename = "silence")]
    subprocess_timeout: Duration,
    tick: Option<Duration>,
    max_pending: usize,
    acking: bool,
    /// Whether it is told the value of a parameter.
    pub adapts: bool,
}

impl ShellSpec {
    pub fn new(command: Vec<String>, conf: Map<String, Value>) -> Result<Self, DefinitionError> {
        let number = |key: &str, least: f64| {
            let read = |value: &Value| {
                let number = value.as_f64().filter(|number| (least..=1e9).contains(number));
                number.ok_or_else(|| format!("'{key}' is {value}; make it a number from {least} to 1e9"))
            };
            conf.get(key).filter(|value| !value.is_null()).map(read).transpose()
        };
        let seconds = |key| number(key, 0.001).map(|seconds| seconds.map(Duration::from_secs_f64));
        if conf
            .get("topology.multilang.serializer")
            .is_some_and(|class| !class.to_string().contains("JsonSerializer"))
        {
            return Err("subprocesses speak JSON here; remove 'topology.multilang.serializer'".into());
        }
        let environment = match conf.get(ENVIRONMENT).unwrap_or(&Value::Null) {
            Value::Null => Vec::new(),
            Value::Object(variables) => {
                variables.iter().map(|(name, value)| (name.clone(), text_of(value))).collect()
            }
            _ => return Err(format!("'{ENVIRONMENT}' must map names to values").into()),
        };
        Ok(Self {
            command,
            environment,
            adapts: false,
            message_timeout: seconds(MESSAGE_TIMEOUT)?.unwrap_or(DEFAULT_TIMEOUT),
            subprocess_timeout: seconds(SUBPROCESS_TIMEOUT)?.unwrap_or(DEFAULT_TIMEOUT),
            tick: seconds(TICK)?,
            max_pending: number(MAX_PENDING, 1.0)?.map_or(usize::MAX, |most| most as usize),
            acking: number(ACKERS, 0.0)? != Some(0.0),
            conf,
        })
    }

    /// Whether the command may be run here.
    pub fn check(&self, sandbox: Option<&Sandbox>) -> Result<(), DefinitionError> {
        let program = self.command.first().ok_or("its command is empty")?;
        match sandbox {
            Some(_) if !self.environment.is_empty() => Err(format!(
                "a server refuses '{ENVIRONMENT}', which could change what a program is; set the variables for its supervisors"
            ).into()),
            Some(sandbox) => Ok(sandbox.admit_program(program)?),
            None => Ok(()),
        }
    }
}

pub fn register(registry: &mut Registry, sandbox: Option<Sandbox>) {
    let admit = move |wired: Wired<ShellSpec>| {
        wired.properties.check(sandbox.as_ref()).map(|()| wired).map_err(|why| Error::Final(why.to_string()))
    };
    let admit_bolt = admit.clone();
    registry.add_spout(KIND, move |wired| admit(wired).map(spout::ShellSpout::new));
    registry.add_bolt(KIND, move |wired| admit_bolt(wired).map(bolt::ShellBolt::new));
}
