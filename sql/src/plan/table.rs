//! A declared table, and which of its options are the planner's and not the connector's.

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_dataflow::{Changes, Declaration, Metadata, TableSpec};
use isobar_relational::Expr;
use isobar_types::Field;

use super::{Column, Sampling};
use crate::{Position, Setting};

pub const IDLE_TIMEOUT: &str = "scan.watermark.idle-timeout";
pub const ALIGNMENT_GROUP: &str = "scan.watermark.alignment.group";
pub const MAX_DRIFT: &str = "scan.watermark.alignment.max-drift";
pub const MIN_RATE: &str = "scan.sample.min-rate";
pub const MAX_RATE: &str = "scan.sample.max-rate";
pub const INITIAL_RATE: &str = "scan.sample.initial-rate";
pub const SAMPLE_SEED: &str = "scan.sample.seed";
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

#[derive(Clone)]
pub struct Table {
    pub name: String,
    pub at: Position,
    /// The columns that the connector reads or writes. A `TIMESTAMP_LTZ` is there a `TIMESTAMP` in UTC.
    pub stored: Vec<Field>,
    /// Every column, as an expression over the stored ones.
    pub columns: Vec<(Column, Expr)>,
    /// The event-time column and its watermark's delay.
    pub watermark: Option<(usize, Duration)>,
    pub primary_key: Vec<String>,
    /// By name, the stored columns that are `NOT NULL`, and those that are `METADATA`.
    pub required: Vec<String>,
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

impl Table {
    /// Without the options about watermarks and sampling, which are the planner's.
    pub fn spec(&self) -> TableSpec {
        let options = self.options.iter().filter(|option| !PLANNER_OPTIONS.contains(&option.key.as_str()));
        let place = |name: &String| self.stored.iter().position(|field| field.name == *name);
        TableSpec {
            columns: self.stored.clone(),
            key: self.primary_key.iter().filter_map(place).collect(),
            required: self.required.iter().chain(&self.primary_key).filter_map(place).collect(),
            metadata: self
                .metadata
                .iter()
                .filter_map(|(name, it)| Some((place(name)?, it.clone())))
                .collect(),
            declarations: self
                .declarations
                .iter()
                .filter_map(|(name, it)| Some((place(name)?, it.clone())))
                .collect(),
            event_clock: Default::default(),
            updating: false,
            partition: self.partition.clone(),
            options: options.map(|option| (option.key.clone(), option.value.clone())).collect(),
        }
    }

    pub fn option(&self, key: &str) -> Option<&Setting> {
        self.options.iter().rfind(|option| option.key == key)
    }

    /// The positions of the primary key's columns, among all its columns.
    pub fn key(&self) -> Vec<usize> {
        self.primary_key
            .iter()
            .filter_map(|name| self.columns.iter().position(|(it, _)| it.name == *name))
            .collect()
    }

    /// The table as a sink has it, which is without its `VIRTUAL` columns.
    pub fn written(&self) -> Self {
        let is_written =
            |at: &usize| !self.metadata.get(&self.stored[*at].name).is_some_and(|it| it.is_virtual);
        let spec = self.spec().select(&Vec::from_iter((0..self.stored.len()).filter(is_written)));
        Self { stored: spec.columns, partition: spec.partition, ..self.clone() }
    }
}
