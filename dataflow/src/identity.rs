//! What a component's state is about, so that a changed job can tell which of it still fits.

use isobar_types::Field;
use serde::{Deserialize, Serialize};

/// What some stored state, or a source's position, is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Identity {
    /// What this text says, such as the place that a source reads.
    Named(String),
    /// What its operator makes of its inputs. So it is for SQL's bolts.
    Operator,
    /// Offsets in topics, each of which is of use by itself.
    Topics(Vec<String>),
    /// The same for whichever topics match this pattern.
    TopicPattern(String),
}

impl Identity {
    /// Whether this identity alone lets a component go on from the state of one with `stored`.
    /// `is_namesake` says that the two components have one name.
    pub fn takes_over(&self, stored: &Self, is_namesake: bool) -> bool {
        match (self, stored) {
            (Self::Operator, _) => false,
            (Self::Topics(topics), Self::Topics(stored)) => topics.iter().any(|topic| stored.contains(topic)),
            (Self::Topics(_) | Self::TopicPattern(_), Self::Topics(_) | Self::TopicPattern(_)) => {
                is_namesake || self == stored
            }
            _ => self == stored,
        }
    }
}

impl From<String> for Identity {
    fn from(subject: String) -> Self {
        Self::Named(subject)
    }
}

impl From<&str> for Identity {
    fn from(subject: &str) -> Self {
        subject.to_owned().into()
    }
}

/// What a connector's component does with its table, which only the connector could tell from its operator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TableUse {
    /// It reads it through.
    Source {
        /// Those that it gives, before its transforms.
        columns: Vec<Field>,
        /// Whether a row may take back or replace an earlier one.
        is_changelog: bool,
        /// The options that say where it starts, if they are known.
        start: Option<String>,
    },
    /// It appends to each row an array of those that match.
    Lookup {
        /// Which table that is, and by which of its columns.
        subject: String,
        /// Those of the array's rows.
        columns: Vec<Field>,
        /// The input's columns that are looked for.
        probes: Vec<usize>,
    },
    /// It writes it.
    Sink {
        /// Empty if they are not known.
        columns: Vec<Field>,
        /// The positions of the primary key's.
        key: Vec<usize>,
        /// Stands for the server that it writes to, if that is known.
        address: Option<String>,
        /// Whether its rows replace all that the table had.
        overwrites: bool,
        /// Whether its rows may be taken back.
        is_changelog: bool,
    },
    /// It holds all its rows, to print them at the end.
    FinalTable {
        /// With those that are only sorted by.
        columns: Vec<Field>,
        /// Whether its rows may be taken back.
        is_changelog: bool,
    },
}

impl TableUse {
    /// Those that it reads or writes.
    pub fn columns(&self) -> &[Field] {
        let (Self::Source { columns, .. }
        | Self::Lookup { columns, .. }
        | Self::Sink { columns, .. }
        | Self::FinalTable { columns, .. }) = self;
        columns
    }

    /// Whether the rows that it reads or writes may be taken back.
    pub fn is_changelog(&self) -> bool {
        match self {
            Self::Source { is_changelog, .. }
            | Self::Sink { is_changelog, .. }
            | Self::FinalTable { is_changelog, .. } => *is_changelog,
            Self::Lookup { .. } => false,
        }
    }
}
