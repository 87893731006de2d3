//! A topology, in version 2 of the manifest.

use std::ops::Range;
use std::time::Duration;

use isobar_dataflow as working;
use isobar_stored::{LoadError, StoredAs, stored};
use serde::{Deserialize, Serialize};

stored!(struct Topology for working::Topology { components: Vec<Component>, key_groups: KeyGroups });

#[derive(Serialize, Deserialize)]
pub struct KeyGroups(usize);

impl StoredAs<working::KeyGroups> for KeyGroups {
    fn store(key_groups: &working::KeyGroups) -> Self {
        Self(key_groups.count())
    }

    fn load(self) -> Result<working::KeyGroups, LoadError> {
        working::KeyGroups::new(self.0)
            .ok_or_else(|| LoadError::new(format!("a job cannot have {} key groups", self.0)))
    }
}

stored!(struct Component for working::Component {
    name: String,
    description: Vec<String>,
    identity: Option<Identity>,
    table: Option<TableUse>,
    role: Role,
    operator: Operator,
    transforms: Vec<Operator>,
    inputs: Vec<Input>,
    max_executors: usize,
    #[serde(rename = "temper")]
    traits: ComponentTraits,
});

stored!(enum Identity for working::Identity {
    Named(subject: String),
    Operator,
    Topics(names: Vec<String>),
    TopicPattern(pattern: String),
});

stored!(enum TableUse for working::TableUse {
    Source { columns: Vec<Field>, is_changelog: bool, start: Option<String> },
    Lookup { subject: String, columns: Vec<Field>, probes: Vec<usize> },
    Sink { columns: Vec<Field>, key: Vec<usize>, address: Option<String>, overwrites: bool, is_changelog: bool },
    FinalTable { columns: Vec<Field>, is_changelog: bool },
});

stored!(struct Field for isobar_types::Field { name: String, kind: Type });

/// As in operators' parameters.
#[derive(Serialize, Deserialize)]
pub struct Type(isobar_types::Type);

impl StoredAs<isobar_types::Type> for Type {
    fn store(kind: &isobar_types::Type) -> Self {
        Self(kind.clone())
    }

    fn load(self) -> Result<isobar_types::Type, LoadError> {
        Ok(self.0)
    }
}

stored!(enum Role for working::Role { Spout { event_time: Option<EventTime> }, Bolt, Sink });

stored!(struct EventTime for working::EventTime {
    column: usize,
    column_name: String,
    origin: Option<String>,
    delay: Duration,
    idle_timeout: Option<Duration>,
    max_ahead: Duration,
    alignment: Option<Alignment>,
});

stored!(struct Alignment for working::Alignment { group: String, drift: Duration, strict: bool });

stored!(struct Operator for working::Operator { kind: String, version: u32, parameters: String });

stored!(struct Input for working::Input { from: ComponentId, stream: usize, grouping: Grouping, combiner: Option<Operator> });

stored!(enum Grouping for working::Grouping {
    Shuffle,
    Fields(columns: Vec<usize>),
    All,
    Global,
    LocalOrShuffle,
    Forward,
    PartialKey(columns: Vec<usize>),
    Direct(numbers: Range<i64>),
});

stored!(struct ComponentTraits for working::ComponentTraits {
    parallelism: Option<usize>,
    fixed: Option<String>,
    waits: bool,
    adaptation: Option<Parameter>,
    is_pinned: bool,
    readers: Readers,
    gathers_small_loads: bool,
    #[serde(default)]
    is_watermark_unused: bool,
});

stored!(enum Readers for working::Readers { One, BySplit, ByRange });

stored!(#[serde(rename_all = "kebab-case")] enum Effect for isobar_adaptation::Effect { Loads, Relieves, Neither });

#[derive(Serialize, Deserialize)]
pub struct Parameter {
    name: String,
    most_accurate: f64,
    least_accurate: f64,
    initial: f64,
    increment: Option<f64>,
    on_bolt: Effect,
    downstream: Effect,
}

impl StoredAs<working::Parameter> for Parameter {
    fn store(parameter: &working::Parameter) -> Self {
        let (on_bolt, downstream) = parameter.effects();
        Self {
            name: parameter.name().into(),
            most_accurate: parameter.most_accurate(),
            least_accurate: parameter.least_accurate(),
            initial: parameter.initial(),
            increment: parameter.increment(),
            on_bolt: Effect::store(&on_bolt),
            downstream: Effect::store(&downstream),
        }
    }

    fn load(self) -> Result<working::Parameter, LoadError> {
        let on_bolt = self.on_bolt.load()?;
        let downstream = self.downstream.load()?;
        working::Parameter::new(&self.name, self.most_accurate, self.least_accurate, self.initial)
            .and_then(|parameter| parameter.with_effects(on_bolt, downstream))
            .and_then(|parameter| {
                self.increment.into_iter().try_fold(parameter, working::Parameter::with_increment)
            })
            .map_err(LoadError::new)
    }
}

stored!(struct ComponentId(usize) for working::ComponentId);
