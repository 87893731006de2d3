//! A Flux file as data. `parameters` fills in its `${name}`s as it is read, and `builder` writes one from Rust.
//!
//! The names of these types and of their fields appear in files and in messages about them.

pub mod builder;
mod parameters;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::DefinitionError;
use crate::api::{Parameter, ParameterError};
pub use parameters::{Parameters, text_of};

pub const SHELL_SPOUT: &str = "org.apache.storm.flux.wrappers.spouts.FluxShellSpout";
pub const SHELL_BOLT: &str = "org.apache.storm.flux.wrappers.bolts.FluxShellBolt";
pub const TABLE: &str = "isobar.Table";
pub const RESULTS: &str = "isobar.Results";

/// Flux's own sections that isobar cannot follow, and why.
const UNSUPPORTED: [(&str, &str); 4] = [
    ("components", "it builds Java objects, and isobar runs no Java; remove it"),
    ("topologySource", "it names a Java class, and isobar runs no Java; list the spouts, bolts and streams"),
    ("workerHooks", "they are Java classes, and isobar runs no Java; remove them"),
    ("includes", "a topology is one file; paste the included ones in"),
];

/// A whole file.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Flux {
    pub name: Option<Value>,
    pub config: Map<String, Value>,
    pub spouts: Vec<Definition>,
    pub bolts: Vec<Definition>,
    pub streams: Vec<Connection>,
}

/// One entry under `spouts` or `bolts`.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Definition {
    pub id: String,
    pub class_name: String,
    #[serde(default)]
    pub constructor_args: Vec<Value>,
    /// A map, or Flux's list of names and values.
    #[serde(default)]
    pub properties: Value,
    #[serde(default)]
    pub config_methods: Vec<Method>,
    pub parallelism: Option<usize>,
    pub num_tasks: Option<usize>,
    pub rescalable: Option<bool>,
    /// For a shell bolt. One in Rust declares its own.
    pub adapts: Option<Adaptation>,
    /// These are hints for Storm's scheduler. isobar measures instead.
    pub on_heap_memory_load: Option<f64>,
    pub off_heap_memory_load: Option<f64>,
    pub cpu_load: Option<f64>,
}

/// One entry under `configMethods`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Method {
    pub name: String,
    #[serde(default)]
    pub args: Vec<Value>,
}

/// One entry under `streams`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    pub name: Option<Value>,
    pub from: String,
    pub to: String,
    pub grouping: GroupingDefinition,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GroupingDefinition {
    #[serde(rename = "type")]
    pub kind: GroupingKind,
    pub stream_id: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    pub custom_class: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum GroupingKind {
    Shuffle,
    LocalOrShuffle,
    None,
    Fields,
    PartialKey,
    All,
    Global,
    Direct,
    Custom,
}

impl Flux {
    /// Puts the value of each `${parameter}` in its place. Also gives the names of those that were used.
    pub fn parse(text: &str, parameters: &Parameters) -> Result<(Self, Vec<String>), DefinitionError> {
        let (mut document, used) = parameters.read(text)?;
        let Some(sections) = document.as_object_mut() else {
            return Err("it is not a topology; one has the sections `spouts`, `bolts` and `streams`".into());
        };
        normalise(sections);
        let unsupported = UNSUPPORTED.iter().find(|(section, _)| sections.contains_key(*section));
        if let Some((section, why)) = unsupported {
            return Err(format!("the section `{section}` is not supported: {why}").into());
        }
        Ok((decode(&document)?, used))
    }
}

/// Flux takes an empty key as absent, and reads a scalar as whatever type it needs.
fn normalise(entries: &mut Map<String, Value>) {
    entries.retain(|_, value| !value.is_null() && *value != Value::Array(Vec::new()));
    for (key, value) in entries {
        match (key.as_str(), value) {
            ("id" | "from" | "to" | "streamId", value) if value.is_number() => *value = text_of(value).into(),
            ("parallelism" | "numTasks", value) => *value = Parameters::typed(&text_of(value)),
            ("grouping", Value::Object(grouping)) => normalise(grouping),
            ("spouts" | "bolts" | "streams" | "configMethods", Value::Array(items)) => {
                for item in items.iter_mut().filter_map(Value::as_object_mut) {
                    normalise(item);
                }
            }
            _ => {}
        }
    }
}

/// An error says where in the value it is.
pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, DefinitionError> {
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().iter().next() {
        Some(_) => format!("at {error:.400}").into(),
        None => error.into_inner().to_string().into(),
    })
}

/// A component's properties as one value, which is null if it has none.
pub fn merge_properties(properties: &Value) -> Result<Value, DefinitionError> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Property {
        name: String,
        value: Value,
    }
    if !properties.is_array() {
        return Ok(properties.clone());
    }
    let list: Vec<Property> = decode(properties).map_err(wrong_properties)?;
    Ok(Value::from_iter(list.into_iter().map(|property| (property.name, property.value))))
}

/// No properties do for a struct with no fields, and for one whose fields all have defaults.
pub fn properties<T: DeserializeOwned>(properties: &Value) -> Result<T, DefinitionError> {
    let decoded = match properties {
        Value::Null => decode(properties).or_else(|_| decode(&Map::new().into())),
        _ => decode(properties),
    };
    decoded.map_err(wrong_properties)
}

fn wrong_properties(why: DefinitionError) -> DefinitionError {
    format!("its properties are wrong: {why}").into()
}

/// The properties of [`TABLE`].
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct TableProperties {
    pub columns: Vec<String>,
    pub options: BTreeMap<String, Value>,
    pub partitioned_by: Vec<String>,
    pub watermark: Option<WatermarkProperties>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WatermarkProperties {
    pub field: String,
    pub delay: String,
}

/// The parameter that a shell bolt offers under `adapts`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Adaptation {
    name: String,
    most_accurate: f64,
    least_accurate: f64,
    initial: Option<f64>,
    increment: Option<f64>,
}

impl Adaptation {
    pub fn parameter(&self) -> Result<Parameter, ParameterError> {
        let Self { most_accurate, least_accurate, initial, increment, .. } = *self;
        let parameter =
            Parameter::new(&self.name, most_accurate, least_accurate, initial.unwrap_or(most_accurate))?;
        match increment {
            Some(increment) => parameter.with_increment(increment),
            None => Ok(parameter),
        }
    }
}
