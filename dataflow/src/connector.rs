//! What a planner may ask of the connectors, without knowing any of them.

use std::collections::BTreeMap;

use isobar_types::{Field, SortKey, Type};
use serde::{Deserialize, Serialize};

use crate::{Grouping, Identity, Operator};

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
    /// More of what the script says of its columns, by position.
    pub declarations: BTreeMap<usize, Declaration>,
    /// For a sink: what the watermark that reaches it counts.
    pub event_clock: EventClock,
    pub options: BTreeMap<String, String>,
}

/// What a watermark is a time of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum EventClock {
    /// A `TIMESTAMP`, or a `TIMESTAMP_LTZ` in a script whose zone is UTC.
    #[default]
    Plain,
    /// A `TIMESTAMP_LTZ` in a script with this zone.
    Instant(String),
    /// What the clocks of the script's zone show, as after a window over a `TIMESTAMP_LTZ`.
    Local,
}

/// What a column's type says beyond how its values are held. It matters to those who read what a sink writes.
#[derive(Clone, Debug)]
pub struct Declaration {
    /// With each `TIMESTAMP_LTZ` as a [`Type::Zoned`].
    pub kind: Type,
    pub nullability: Nullability,
}

/// Where a type says `NOT NULL`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Nullability {
    pub is_required: bool,
    /// For a row's fields, an array's element, or a map's key and value. Those left out can be NULL.
    pub parts: Vec<Nullability>,
}

impl Nullability {
    pub fn part(&self, at: usize) -> &Self {
        static NULLABLE: Nullability = Nullability { is_required: false, parts: Vec::new() };
        self.parts.get(at).unwrap_or(&NULLABLE)
    }
}

impl TableSpec {
    /// Its columns, with each `TIMESTAMP_LTZ` as a [`Type::Zoned`] in UTC.
    pub fn declared_columns(&self) -> Vec<Field> {
        let declared = |(at, column): (usize, &Field)| match self.declarations.get(&at) {
            Some(declaration) => Field::new(&column.name, declaration.kind.in_zone(Some("UTC"))),
            None => column.clone(),
        };
        self.columns.iter().enumerate().map(declared).collect()
    }

    /// That of a row of its columns.
    pub fn nullability(&self) -> Nullability {
        let column = |at| Nullability {
            is_required: self.required.contains(&at),
            parts: self.declarations.get(&at).map(|it| it.nullability.parts.clone()).unwrap_or_default(),
        };
        Nullability { is_required: true, parts: (0..self.columns.len()).map(column).collect() }
    }

    /// The same table with only these columns, in this order.
    pub fn select(&self, columns: &[usize]) -> Self {
        let moved = |at: &usize| columns.iter().position(|kept| kept == at);
        let all_moved = |list: &[usize]| list.iter().filter_map(moved).collect();
        Self {
            columns: columns.iter().map(|at| self.columns[*at].clone()).collect(),
            key: all_moved(&self.key),
            required: all_moved(&self.required),
            metadata: self.metadata.iter().filter_map(|(at, it)| Some((moved(at)?, it.clone()))).collect(),
            declarations: self
                .declarations
                .iter()
                .filter_map(|(at, it)| Some((moved(at)?, it.clone())))
                .collect(),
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
    /// What its bookmarks point into.
    pub identity: Identity,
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
