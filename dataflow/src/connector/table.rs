//! What a script declares of a table, as far as a connector needs to know.

use std::collections::BTreeMap;

use isobar_types::{Field, Type, Value};
use serde::{Deserialize, Serialize};

use super::{ColumnFilter, OptionError};

/// A table as the outside world holds it, without computed columns.
#[derive(Clone, Debug, Default)]
pub struct TableSpec {
    /// What the script calls it. A topology's tables have none.
    pub name: String,
    /// In the order in which they are declared.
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
    /// For a sink: whether its rows replace those that the table has.
    pub overwrites: bool,
    /// For a sink: the values of its partition columns, if the statement gives them all.
    pub static_partition: Option<Vec<Value<'static>>>,
    /// For a source: what all the rows that are of any use pass.
    pub filters: Vec<ColumnFilter>,
    /// For a source: the positions of the columns that computed columns read.
    pub computed_from: Vec<usize>,
    /// For a source: whether it may give text as [dictionaries](isobar_types::dictionary).
    pub takes_dictionaries: bool,
    /// Its `WITH` clause, with secrets still as their names.
    pub options: BTreeMap<String, String>,
}

impl TableSpec {
    /// The option that pins the tasks which read a table.
    pub const SCAN_PARALLELISM: &str = "scan.parallelism";
    /// The same for those that write it.
    pub const SINK_PARALLELISM: &str = "sink.parallelism";

    /// The value of one of those two options.
    pub fn parallelism(&self, option: &str) -> Result<Option<usize>, OptionError> {
        let read = |text: &String| {
            let message = format!("'{option}' must be a whole number of tasks, from 1 up, and is '{text}'");
            text.trim()
                .parse()
                .ok()
                .filter(|tasks| *tasks > 0)
                .ok_or(OptionError { option: option.into(), message })
        };
        self.options.get(option).map(read).transpose()
    }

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
            parts: self
                .declarations
                .get(&at)
                .map(|declared| declared.nullability.parts.clone())
                .unwrap_or_default(),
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
            metadata: self
                .metadata
                .iter()
                .filter_map(|(at, metadata)| Some((moved(at)?, metadata.clone())))
                .collect(),
            declarations: self
                .declarations
                .iter()
                .filter_map(|(at, declared)| Some((moved(at)?, declared.clone())))
                .collect(),
            computed_from: all_moved(&self.computed_from),
            partition: all_moved(&self.partition),
            ..self.clone()
        }
    }
}

/// What a table's files show of its columns.
pub struct InferredColumns {
    /// With each `TIMESTAMP_LTZ` as a [`Type::Zoned`] in UTC.
    pub columns: Vec<Field>,
    /// The names of those that the folders give.
    pub partition: Vec<String>,
}

/// A column that the connector fills, or takes, outside the row's format.
#[derive(Clone, Debug)]
pub struct Metadata {
    /// The connector's name for it, such as `timestamp`.
    pub key: String,
    /// It is only read, so a sink does not have it.
    pub is_virtual: bool,
}

/// What a column's type says beyond how its values are held. It matters to those who read what a sink writes.
#[derive(Clone, Debug)]
pub struct Declaration {
    /// With each `TIMESTAMP_LTZ` as a [`Type::Zoned`].
    pub kind: Type,
    /// Where in that type NULL is ruled out.
    pub nullability: Nullability,
}

/// Where a type says `NOT NULL`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Nullability {
    /// Whether the value itself cannot be NULL.
    pub is_required: bool,
    /// For a row's fields, an array's element, or a map's key and value. Those left out can be NULL.
    pub parts: Vec<Nullability>,
}

impl Nullability {
    /// That of the part at this position among [`Nullability::parts`].
    pub fn part(&self, at: usize) -> &Self {
        static NULLABLE: Nullability = Nullability { is_required: false, parts: Vec::new() };
        self.parts.get(at).unwrap_or(&NULLABLE)
    }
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
