//! What a planner may ask of the connectors, without knowing any of them.

use std::collections::BTreeMap;

use crate::{Field, Grouping, Operator, SortKey};

pub trait Connectors: Sync {
    /// A spout that gives the `wanted` columns of the table, in that order.
    fn source(&self, table: &TableSpec, wanted: &[usize]) -> Result<SourcePlan, OptionError>;

    fn sink(&self, table: &TableSpec) -> Result<SinkPlan, OptionError>;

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
    pub columns: Vec<Field>,
    /// How many of the last columns are there only to sort by.
    pub hidden: usize,
    /// The order of the final table, if the rows do not arrive in it.
    pub order: Vec<SortKey>,
    pub updating: bool,
    pub bounded: bool,
}

/// A table as the outside world holds it, without computed columns.
#[derive(Clone, Debug, Default)]
pub struct TableSpec {
    pub columns: Vec<Field>,
    /// The positions of the columns of its `PRIMARY KEY`.
    pub key: Vec<usize>,
    /// The positions of the columns that are `NOT NULL`.
    pub required: Vec<usize>,
    /// The columns that are `METADATA`, by position.
    pub metadata: BTreeMap<usize, Metadata>,
    /// For a sink: whether the rows that it gets can be taken back.
    pub updating: bool,
    /// The positions of the columns that it is `PARTITIONED BY`.
    pub partition: Vec<usize>,
    pub options: BTreeMap<String, String>,
}

impl TableSpec {
    /// The same table with only these columns, in this order.
    pub fn select(&self, columns: &[usize]) -> Self {
        let moved = |at: &usize| columns.iter().position(|kept| kept == at);
        let all_moved = |list: &[usize]| list.iter().filter_map(moved).collect();
        Self {
            columns: columns.iter().map(|at| self.columns[*at].clone()).collect(),
            key: all_moved(&self.key),
            required: all_moved(&self.required),
            metadata: self.metadata.iter().filter_map(|(at, it)| Some((moved(at)?, it.clone()))).collect(),
            partition: all_moved(&self.partition),
            ..self.clone()
        }
    }
}

/// A column that the connector fills, or takes, outside the row's format.
#[derive(Clone, Debug)]
pub struct Metadata {
    pub key: String,
    /// It is only read, so a sink does not have it.
    pub is_virtual: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changes {
    Appends,
    /// A row may take back an earlier one, which it repeats in full.
    Retractions,
    /// A row replaces or deletes whichever had its primary key.
    Upserts,
}

pub struct LookupPlan {
    pub operator: Operator,
    pub description: String,
    pub max_executors: usize,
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
    /// Whether it keeps one row for each primary key: the last that it was given.
    pub upserts: bool,
    /// Whether it waits for the outside world.
    pub waits: bool,
}

impl SinkPlan {
    /// A sink that takes any change, and remembers nothing.
    pub fn stateless(operator: Operator, description: &str) -> Self {
        let description = description.to_owned();
        let (identity, append_only, upserts, waits) = Default::default();
        Self { operator, description, identity, grouping: Grouping::Global, append_only, upserts, waits }
    }
}

#[derive(Clone, Debug)]
pub struct OptionError {
    /// The option that is wrong or missing.
    pub option: String,
    pub message: String,
}
