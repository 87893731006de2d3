//! What a planner may ask of the connectors, without knowing any of them.

use std::collections::BTreeMap;

use crate::{Field, Grouping, Operator, SortKey};

pub trait Connectors: Sync {
    /// A spout that gives the `wanted` columns of the table, in that order.
    fn source(&self, table: &TableSpec, wanted: &[usize]) -> Result<SourcePlan, OptionError>;

    fn sink(&self, table: &TableSpec) -> Result<SinkPlan, OptionError>;

    /// The sink that shows a query's result to the user.
    fn results(&self, result: &ResultSpec) -> SinkPlan;
}

/// What a query gives.
#[derive(Clone, Debug, Default)]
pub struct ResultSpec {
    pub columns: Vec<Field>,
    /// How many of the last columns are there only to sort by.
    pub hidden: usize,
    /// The order of the final table, if the rows do not arrive in it.
    pub order: Vec<SortKey>,
    pub updating: bool,
    pub bounded: bool,
}

/// A table as the outside world holds it, without computed columns.
#[derive(Clone, Debug)]
pub struct TableSpec {
    pub columns: Vec<Field>,
    /// The positions of the columns that it is `PARTITIONED BY`.
    pub partition: Vec<usize>,
    pub options: BTreeMap<String, String>,
}

pub struct SourcePlan {
    pub operator: Operator,
    pub description: String,
    /// What its bookmarks point into. A changed job goes on from them if this is the same.
    pub identity: String,
    /// Whether it is sure to end.
    pub bounded: bool,
    /// Whether all its rows are there from the start.
    pub backlogged: bool,
    /// What it reads, if only one table can read that.
    pub exclusive: Option<&'static str>,
}

pub struct SinkPlan {
    pub operator: Operator,
    pub description: String,
    /// What its state is about, if it has any.
    pub identity: Option<String>,
    /// A sink has one task. A fields grouping gives it keyed state.
    pub grouping: Grouping,
    /// Whether it cannot take back a row that it has written.
    pub append_only: bool,
}

impl SinkPlan {
    /// A sink that takes any change, and remembers nothing.
    pub fn stateless(operator: Operator, description: &str) -> Self {
        let description = description.to_owned();
        Self { operator, description, identity: None, grouping: Grouping::Global, append_only: false }
    }
}

#[derive(Clone, Debug)]
pub struct OptionError {
    /// The option that is wrong or missing.
    pub option: String,
    pub message: String,
}
