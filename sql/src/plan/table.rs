//! A declared table, and which of its options are the planner's and not the connector's.

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_dataflow::{Changes, Declaration, Metadata, OptionError, Parameter, TableSpec};
use isobar_relational::Expr;
use isobar_types::Field;

use super::Column;
use crate::{Position, Setting, SqlError};

/// How long the table may be silent before watermarks go on without it.
pub const IDLE_TIMEOUT: &str = "scan.watermark.idle-timeout";
/// Names the tables that are kept near one another in event time.
pub const ALIGNMENT_GROUP: &str = "scan.watermark.alignment.group";
/// How far the table may run ahead of its group.
pub const MAX_DRIFT: &str = "scan.watermark.alignment.max-drift";
/// The smallest share of its rows that a sample may keep.
pub const MIN_RATE: &str = "scan.sample.min-rate";
/// The largest share of its rows that a sample may keep.
pub const MAX_RATE: &str = "scan.sample.max-rate";
/// The share that a sample starts with.
pub const INITIAL_RATE: &str = "scan.sample.initial-rate";
/// Makes a sample the same in each run.
pub const SAMPLE_SEED: &str = "scan.sample.seed";
/// They say where the rows of a file table, a topic and a database table are.
const PLACE_OPTIONS: [&str; 3] = ["path", "topic", "table-name"];
/// No connector sees these.
const PLANNER_OPTIONS: [&str; 9] = [
    MIN_RATE,
    MAX_RATE,
    INITIAL_RATE,
    SAMPLE_SEED,
    IDLE_TIMEOUT,
    ALIGNMENT_GROUP,
    MAX_DRIFT,
    "scan.watermark.alignment.update-interval",
    "scan.watermark.emit.strategy",
];

/// What `CREATE TABLE` declared, with the options of any hint.
#[derive(Clone)]
pub struct Table {
    pub name: String,
    pub at: Position,
    /// The columns that the connector reads or writes. A `TIMESTAMP_LTZ` is there a `TIMESTAMP` in UTC.
    pub stored: Vec<Field>,
    /// Every column, stored or computed.
    pub columns: Vec<TableColumn>,
    /// By name, the expression of each computed column as SQL.
    pub formulas: BTreeMap<String, String>,
    /// Without one, it has no event time.
    pub watermark: Option<Watermark>,
    pub primary_key: Vec<String>,
    /// By name, the stored columns that are `NOT NULL`.
    pub required: Vec<String>,
    /// By name, the stored columns that are `METADATA`.
    pub metadata: BTreeMap<String, Metadata>,
    /// By name, what else the types of the stored columns say.
    pub declarations: BTreeMap<String, Declaration>,
    /// What its rows are to a query.
    pub changes: Changes,
    pub sampling: Option<Sampling>,
    /// The stored columns that it is `PARTITIONED BY`.
    pub partition: Vec<usize>,
    pub options: Vec<Setting>,
}

/// A column as queries see it.
#[derive(Clone)]
pub struct TableColumn {
    pub column: Column,
    /// Its value, over the stored columns.
    pub expr: Expr,
}

/// `WATERMARK FOR column AS column - delay`
#[derive(Clone, Copy)]
pub struct Watermark {
    /// The event-time column, among all the table's columns.
    pub column: usize,
    /// How far the watermark trails the latest time seen.
    pub delay: Duration,
}

/// What a table's options allow for a sample of its rows.
#[derive(Clone)]
pub struct Sampling {
    /// The share of the rows that is kept, which adaptation moves within its range.
    pub rate: Parameter,
    /// With one, the same rows are kept in each run.
    pub seed: Option<u64>,
}

impl Table {
    /// A table with no columns and no options yet.
    pub fn empty(name: String, at: Position) -> Self {
        Self {
            name,
            at,
            stored: Vec::new(),
            columns: Vec::new(),
            formulas: BTreeMap::new(),
            watermark: None,
            primary_key: Vec::new(),
            required: Vec::new(),
            metadata: BTreeMap::new(),
            declarations: BTreeMap::new(),
            changes: Changes::Appends,
            sampling: None,
            partition: Vec::new(),
            options: Vec::new(),
        }
    }

    /// Without the options about watermarks and sampling, which are the planner's.
    pub fn spec(&self) -> TableSpec {
        let options = self.options.iter().filter(|option| !PLANNER_OPTIONS.contains(&option.key.as_str()));
        let place = |name: &String| self.stored.iter().position(|field| field.name == *name);
        TableSpec {
            name: self.name.clone(),
            columns: self.stored.clone(),
            key: self.primary_key.iter().filter_map(place).collect(),
            required: self.required.iter().chain(&self.primary_key).filter_map(place).collect(),
            metadata: self
                .metadata
                .iter()
                .filter_map(|(name, metadata)| Some((place(name)?, metadata.clone())))
                .collect(),
            declarations: self
                .declarations
                .iter()
                .filter_map(|(name, declaration)| Some((place(name)?, declaration.clone())))
                .collect(),
            partition: self.partition.clone(),
            options: options.map(|option| (option.key.clone(), option.value.clone())).collect(),
            ..TableSpec::default()
        }
    }

    /// Whether they have rows in common outside, as a folder and its subfolder do.
    pub fn overlaps(&self, other: &Self) -> bool {
        let overlaps_in = |key: &&str| {
            let place =
                |table: &Self| std::path::absolute(table.option(key)?.value.trim_start_matches("file:")).ok();
            place(self)
                .zip(place(other))
                .is_some_and(|(one, other)| one.starts_with(&other) || other.starts_with(one))
        };
        self.name == other.name || PLACE_OPTIONS.iter().any(overlaps_in)
    }

    /// Points at the option, or at the table if the option is missing.
    pub fn locate(&self, error: OptionError) -> SqlError {
        SqlError {
            at: self.option(&error.option).map_or(self.at, |option| option.at),
            message: error.message,
        }
    }

    /// Of two options with one key, the later counts.
    pub fn option(&self, key: &str) -> Option<&Setting> {
        self.options.iter().rfind(|option| option.key == key)
    }

    /// The positions of the primary key's columns, among all its columns.
    pub fn key(&self) -> Vec<usize> {
        self.primary_key
            .iter()
            .filter_map(|name| self.columns.iter().position(|declared| declared.column.name == *name))
            .collect()
    }

    /// The table as a sink has it, which is without its `VIRTUAL` columns.
    pub fn written(&self) -> Self {
        let is_written = |at: &usize| {
            !self.metadata.get(&self.stored[*at].name).is_some_and(|metadata| metadata.is_virtual)
        };
        let spec = self.spec().select(&Vec::from_iter((0..self.stored.len()).filter(is_written)));
        Self { stored: spec.columns, partition: spec.partition, ..self.clone() }
    }
}
