//! A job as plain data: which components there are, and how rows travel between them.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use isobar_operator_state::KeyGroups;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A component's position in its topology. It does not depend on parallelism or fusion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ComponentId(pub usize);

/// Components in an order in which each follows its inputs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Topology {
    /// By [`ComponentId`].
    pub components: Vec<Component>,
    /// Their number is fixed when the job first starts.
    pub key_groups: KeyGroups,
}

/// One spout, bolt or sink, however many tasks run it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Component {
    /// Unique in the topology; reports and decisions call the component by it.
    pub name: String,
    /// What it does, a line a clause, for `isobar explain`.
    pub description: Vec<String>,
    /// What the component's state means, if it has any.
    pub identity: Option<crate::Identity>,
    /// What it does with a table, if it is a connector's.
    pub table: Option<crate::TableUse>,
    /// Its place in the flow of rows.
    pub role: Role,
    /// The code that it runs.
    pub operator: Operator,
    /// Applied to the operator's output in the same task. A spout's must keep every row.
    pub transforms: Vec<Operator>,
    /// The streams that it reads. A spout has none.
    pub inputs: Vec<Input>,
    /// More executors than this would not help, or would change the result.
    pub max_executors: usize,
    /// What the optimizer must be told of it.
    pub traits: ComponentTraits,
}

/// What sizing and scheduling must know of a component, and cannot measure.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ComponentTraits {
    /// How many executors it starts with.
    pub parallelism: Option<usize>,
    /// Why it must keep that many, if it must.
    pub fixed: Option<String>,
    /// Whether it waits for the outside world. Each of its executors then adds a thread to its worker.
    pub waits: bool,
    /// The accuracy that it offers to give up for speed.
    pub adaptation: Option<crate::Parameter>,
    /// Whether its table has set the `parallelism`, which is then its number of tasks for good.
    pub is_pinned: bool,
    /// How a spout's input may be divided among tasks.
    pub readers: Readers,
    /// Whether a sink's first task gets all rows while they are few, so that they make few files or transactions.
    pub gathers_small_loads: bool,
    /// Whether nothing waits for a spout's watermark.
    pub is_watermark_unused: bool,
}

/// How a spout's input may be divided among tasks, with no change to the job's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Readers {
    /// One task reads it all. More executors decode for that task.
    #[default]
    One,
    /// Each split, such as a file or a partition, is read whole by some task.
    BySplit,
    /// A large split may also be cut into ranges.
    ByRange,
}

/// Whether a component brings rows into the job, works on them, or takes them out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Role {
    /// It has no inputs, and reads the outside world.
    Spout {
        /// `None` if its rows have no event time, and so it has no watermark.
        event_time: Option<EventTime>,
    },
    /// It reads other components, and may be read.
    Bolt,
    /// A bolt whose output leaves the job. Latency is measured here.
    Sink,
}

/// How a spout's watermark follows its rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventTime {
    /// The position of the time among the spout's columns.
    pub column: usize,
    /// That column's name, for messages.
    pub column_name: String,
    /// Stands for how that column is worked out, if that is known.
    pub origin: Option<String>,
    /// How far the watermark trails the latest time seen.
    pub delay: Duration,
    /// How long a silent spout holds back the watermark; `None` is for ever.
    pub idle_timeout: Option<Duration>,
    /// A live source's row that is dated further past the clock than this does not move the watermark.
    pub max_ahead: Duration,
    /// The spouts that it must not run far ahead of, if any.
    pub alignment: Option<Alignment>,
}

impl EventTime {
    /// What [`EventTime::max_ahead`] is unless a setting changes it.
    pub const MAX_AHEAD: Duration = Duration::from_secs(24 * 60 * 60);
}

/// Keeps the spouts of a group, and the partitions of each, near one another in event time. Rows that
/// ran ahead would only wait in some bolt's state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alignment {
    /// Spouts with the same name here are aligned.
    pub group: String,
    /// How far one may be ahead of the slowest.
    pub drift: Duration,
    /// Whether the slowest holds the others back even when it has no rows waiting.
    pub strict: bool,
}

/// Names code in a [`Registry`](crate::Registry), with the parameters to build it from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operator {
    /// The name under which the code is registered.
    pub kind: String,
    /// The version of the parameters' format.
    pub version: u32,
    /// As JSON.
    pub parameters: String,
}

impl Operator {
    /// The version of the parameters that this build writes and reads.
    pub const VERSION: u32 = 1;

    /// Takes any plain data for the parameters.
    pub fn new(kind: &str, parameters: &impl Serialize) -> Self {
        let parameters = serde_json::to_string(parameters).expect("invariant: parameters are plain data");
        Self { kind: kind.to_owned(), version: Self::VERSION, parameters }
    }

    /// Reads its parameters.
    pub fn parse<P: DeserializeOwned>(&self) -> crate::Result<P> {
        let Self { kind, version, parameters } = self;
        if *version != Self::VERSION {
            return Err(
                format!("'{kind}' has parameters of version {version}; run it with a newer isobar").into()
            );
        }
        // The planner has limited how deep an expression is.
        let mut json = serde_json::Deserializer::from_str(parameters);
        json.disable_recursion_limit();
        Ok(P::deserialize(&mut json)
            .map_err(|error| format!("the parameters of '{kind}' are wrong: {error}"))?)
    }
}

/// An edge of the topology, as its reader holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    /// The component that emits the rows.
    pub from: ComponentId,
    /// Which of that component's streams it takes.
    pub stream: usize,
    /// How they are dealt to the reader's tasks.
    pub grouping: Grouping,
    /// A [`Combiner`](crate::Combiner) that each sender may run before it deals them.
    pub combiner: Option<Operator>,
}

impl Input {
    /// Takes the component's first stream, which may be its only one.
    pub fn new(from: ComponentId, grouping: Grouping) -> Self {
        Self { from, stream: 0, grouping, combiner: None }
    }
}

/// Which of a bolt's tasks gets a row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grouping {
    /// Any one. Never for a changelog, whose rows must stay in order.
    Shuffle,
    /// The one that owns the key in these columns.
    Fields(Vec<usize>),
    /// Every one.
    All,
    /// Always the same one.
    Global,
    /// Any one in the sender's worker, or else any one.
    LocalOrShuffle,
    /// Any one in the sender's worker, if each worker of the bolt has a sender. Otherwise any one.
    Forward,
    /// The key in these columns is split in two, and the row goes to the owner of the less loaded half.
    PartialKey(Vec<usize>),
    /// The sender names one of these numbers in a last column, which the bolt does not get. The nth number
    /// stands for a key in the nth group, and a row with none of them is for another bolt.
    Direct(Range<i64>),
}

impl Grouping {
    /// Whether rows arrive with keys.
    pub fn is_keyed(&self) -> bool {
        matches!(self, Self::Fields(_) | Self::PartialKey(_) | Self::Direct(_))
    }
}

impl fmt::Display for Grouping {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Shuffle => "shuffle",
            Self::Fields(_) => "fields",
            Self::All => "all",
            Self::Global => "global",
            Self::LocalOrShuffle => "local-or-shuffle",
            Self::Forward => "forward",
            Self::PartialKey(_) => "partial-key",
            Self::Direct(_) => "direct",
        })
    }
}

impl Component {
    /// One for each key group of a job that has the most. [`Topology::set_key_groups`] lowers it to the job's own.
    pub const MAX_EXECUTORS: usize = KeyGroups::MAX.count();

    /// The lines of its description that say what it does, and are not warnings.
    pub fn steps(&self) -> impl Iterator<Item = &String> {
        self.description.iter().filter(|line| !line.starts_with("warning:"))
    }

    /// Whether it brings rows into the job.
    pub fn is_spout(&self) -> bool {
        matches!(self.role, Role::Spout { .. })
    }

    /// Whether its output leaves the job.
    pub fn is_sink(&self) -> bool {
        matches!(self.role, Role::Sink)
    }

    /// That of a spout which is aligned with others.
    pub fn alignment(&self) -> Option<&Alignment> {
        let Role::Spout { event_time } = &self.role else { return None };
        event_time.as_ref()?.alignment.as_ref()
    }

    /// Whether the rows of any input arrive with keys.
    pub fn is_keyed(&self) -> bool {
        self.inputs.iter().any(|input| input.grouping.is_keyed())
    }
}

impl Topology {
    /// Also leaves no component more executors than there are groups.
    pub fn set_key_groups(&mut self, key_groups: KeyGroups) {
        self.key_groups = key_groups;
        for component in &mut self.components {
            component.max_executors = component.max_executors.min(key_groups.count());
        }
    }

    /// The other spouts that this one is aligned with.
    pub fn aligned_with(&self, spout: ComponentId) -> impl Iterator<Item = ComponentId> {
        let group = |id: ComponentId| self[id].alignment().map(|alignment| &alignment.group);
        let others = self.iter().map(|(id, _)| id).filter(move |id| *id != spout);
        others.filter(move |id| group(*id).is_some() && group(*id) == group(spout))
    }

    /// Appends a component. Panics unless its inputs have been added.
    pub fn add(&mut self, component: Component) -> ComponentId {
        let id = ComponentId(self.components.len());
        assert!(component.inputs.iter().all(|input| input.from < id), "invariant: inputs come first");
        self.components.push(component);
        id
    }

    /// Each component, after its inputs.
    pub fn iter(&self) -> impl Iterator<Item = (ComponentId, &Component)> {
        self.components.iter().enumerate().map(|(at, component)| (ComponentId(at), component))
    }

    /// Whether every way from a spout to a sink leads through one of these components. Side streams do not count.
    pub fn is_cut_off_by(&self, silent: &BTreeSet<ComponentId>) -> bool {
        let mut flows = Vec::new();
        for (id, component) in self.iter() {
            let brings_rows =
                |input: &Input| !crate::Reject::is_side_stream(input.stream) && flows[input.from.0];
            let has_rows = component.is_spout() || component.inputs.iter().any(brings_rows);
            flows.push(has_rows && !silent.contains(&id));
        }
        self.iter().all(|(id, component)| !component.is_sink() || !flows[id.0])
    }

    /// Each bolt that reads `from`, with the position of that input among the bolt's inputs.
    pub fn readers(&self, from: ComponentId) -> impl Iterator<Item = (ComponentId, usize)> {
        self.iter().flat_map(move |(id, component)| {
            let reading = component.inputs.iter().enumerate().filter(move |(_, input)| input.from == from);
            reading.map(move |(at, _)| (id, at))
        })
    }
}

impl std::ops::Index<ComponentId> for Topology {
    type Output = Component;

    fn index(&self, id: ComponentId) -> &Component {
        &self.components[id.0]
    }
}
