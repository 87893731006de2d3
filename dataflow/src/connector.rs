//! What a planner may ask of the connectors, without knowing any of them.
//!
//! It describes a `table`, and gets back the plan of a source, a sink or a lookup.

mod filter;
mod table;

use isobar_types::{Field, SortKey};

use crate::{Component, ComponentId, ComponentTraits, Grouping, Identity, Input, Operator, Role, Topology};
pub use filter::{ColumnFilter, ValueRange};
pub use table::{Declaration, EventClock, InferredColumns, Metadata, Nullability, TableSpec};

/// Turns tables into the operators that read and write them.
pub trait Connectors: Sync {
    /// A spout that gives the `wanted` columns of the table, in that order.
    fn source(&self, table: &TableSpec, wanted: &[usize]) -> Result<SourcePlan, OptionError>;

    /// A bolt that writes rows of all the table's columns.
    fn sink(&self, table: &TableSpec) -> Result<SinkPlan, OptionError>;

    /// The columns of a table that declares none, if its connector can find them.
    fn infer(&self, _table: &TableSpec) -> Result<Option<InferredColumns>, OptionError> {
        Ok(None)
    }

    /// What the table's rows are, when it is read.
    fn changes(&self, _table: &TableSpec) -> Changes {
        Changes::Appends
    }

    /// Whether rows can be asked for by key, in place of reading the table through.
    fn looks_up(&self, _table: &TableSpec) -> bool {
        false
    }

    /// A bolt that appends to each row an array of the table's rows that match it. Each of the `keys`
    /// is a position in the bolt's input, and that of the table's column which must equal it.
    fn lookup(&self, _table: &TableSpec, _keys: &[(usize, usize)]) -> Result<LookupPlan, OptionError> {
        Err(OptionError { option: "connector".into(), message: "this table cannot be looked up".into() })
    }

    /// The sink that shows a query's result to the user.
    fn results(&self, result: &ResultSpec) -> SinkPlan;
}

/// What a query gives.
#[derive(Clone, Debug, Default)]
pub struct ResultSpec {
    /// The sink table that it stands in for, in a preview.
    pub table: Option<String>,
    /// Those that are shown, and then the hidden ones.
    pub columns: Vec<Field>,
    /// How many of the last columns are there only to sort by.
    pub hidden: usize,
    /// The order of the final table, if the rows do not arrive in it.
    pub order: Vec<SortKey>,
    /// Whether a row can be taken back later.
    pub updating: bool,
    /// Whether the query is sure to end.
    pub bounded: bool,
}

/// How the rows that are read from a table change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changes {
    /// Each row is added, and stays.
    Appends,
    /// A row may take back an earlier one, which it repeats in full.
    Retractions,
    /// A row replaces or deletes whichever had its primary key.
    Upserts,
}

/// How a table is asked for rows by key.
pub struct LookupPlan {
    /// The bolt that asks.
    pub operator: Operator,
    /// What it does, for `isobar explain`.
    pub description: String,
    /// Which table it asks, and by which columns. What was computed from its answers holds while this stays.
    pub subject: String,
    /// The most tasks that may ask at once.
    pub max_executors: usize,
}

/// How a table is read.
pub struct SourcePlan {
    /// The spout that reads it.
    pub operator: Operator,
    /// What it does, for `isobar explain`.
    pub description: String,
    /// What its bookmarks point into.
    pub identity: Identity,
    /// Whether it is sure to end.
    pub bounded: bool,
    /// Whether all its rows are there from the start.
    pub backlogged: bool,
    /// What it reads, if only one table can read that.
    pub exclusive: Option<String>,
    /// How several tasks could share it.
    pub splitting: Splitting,
}

/// How a source could be divided. The planner decides whether that would change the job's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Splitting {
    /// It cannot.
    #[default]
    None,
    /// Into splits that have no order among them, such as partitions.
    Unordered,
    /// Into splits that one reader takes in order, such as files. A large one can be cut into ranges.
    Ordered,
    /// Only into ranges of one sequence.
    Ranges,
}

/// How a table is written.
pub struct SinkPlan {
    /// The bolt that writes it.
    pub operator: Operator,
    /// What it does, for `isobar explain`.
    pub description: String,
    /// What its state is about, if it has any.
    pub identity: Option<String>,
    /// How rows are dealt to its tasks.
    pub grouping: Grouping,
    /// The most tasks that it can have.
    pub max_executors: usize,
    /// The most that it gets unless its table asks for more.
    pub usual_executors: usize,
    /// Whether its readers would see it if rows came in another order.
    pub shows_order: bool,
    /// Whether it cannot take back a row that it has written.
    pub append_only: bool,
    /// Whether it keeps one row for each primary key: the last that it was given.
    pub upserts: bool,
    /// Whether it replaces the table's rows, as [`TableSpec::overwrites`] asks.
    pub overwrites: bool,
    /// Whether it waits for the outside world.
    pub waits: bool,
    /// What takes the rows that it emits, if it emits any.
    pub committer: Option<Committer>,
}

/// One task after those of a sink, which commits what they have all written in one step.
#[derive(Clone)]
pub struct Committer {
    /// Its bolt.
    pub operator: Operator,
    /// What it does, for `isobar explain`.
    pub description: String,
    /// What its state is about.
    pub identity: String,
}

impl Committer {
    /// Adds its component to a topology that has its sink.
    pub fn add_after(self, sink: ComponentId, topology: &mut Topology) {
        let mut name = format!("{}-committer", topology[sink].name);
        while topology.components.iter().any(|other| other.name == name) {
            name.push('_');
        }
        topology.add(Component {
            name,
            description: vec![self.description],
            identity: Some(self.identity.into()),
            table: None,
            role: Role::Sink,
            operator: self.operator,
            transforms: Vec::new(),
            inputs: vec![Input::new(sink, Grouping::Global)],
            max_executors: 1,
            traits: ComponentTraits { waits: topology[sink].traits.waits, ..ComponentTraits::default() },
        });
    }
}

impl SinkPlan {
    /// A sink with one task, which takes any change and remembers nothing.
    pub fn stateless(operator: Operator, description: &str) -> Self {
        Self {
            operator,
            description: description.to_owned(),
            identity: None,
            grouping: Grouping::Global,
            max_executors: 1,
            usual_executors: 1,
            shows_order: true,
            append_only: false,
            upserts: false,
            overwrites: false,
            waits: false,
            committer: None,
        }
    }

    /// The same with any number of tasks. Rows with equal values in the `key` columns stay in order, if there are any.
    pub fn spread(self, key: Vec<usize>) -> Self {
        Self {
            shows_order: !key.is_empty(),
            grouping: if key.is_empty() { Grouping::Forward } else { Grouping::Fields(key) },
            max_executors: Component::MAX_EXECUTORS,
            usual_executors: Component::MAX_EXECUTORS,
            ..self
        }
    }

    /// The most executors of its component, and that one's traits. `pinned` is the table's `sink.parallelism`.
    pub fn scale(&mut self, pinned: Option<usize>) -> (usize, ComponentTraits) {
        let pinned = pinned.map(|tasks| tasks.min(self.max_executors));
        let max_executors = pinned.unwrap_or(self.usual_executors);
        if max_executors == 1 && self.max_executors > 1 {
            self.grouping = Grouping::Global;
        }
        let traits = ComponentTraits {
            waits: self.waits,
            parallelism: pinned,
            is_pinned: pinned.is_some(),
            gathers_small_loads: pinned.is_none()
                && self.grouping == Grouping::Forward
                && self.identity.is_some(),
            ..ComponentTraits::default()
        };
        (max_executors, traits)
    }
}

/// Why a table cannot be used with the options that it has.
#[derive(Clone, Debug)]
pub struct OptionError {
    /// The option that is wrong or missing.
    pub option: String,
    /// What is wrong with it, for the user.
    pub message: String,
}
