//! What a bolt stores and emits, in the same terms for every kind. Columns are positions in its input.

mod functions;
mod operators;

use std::ops::Range;

use isobar_dataflow::{Component, Grouping, TableUse};
use isobar_relational::RowLayout;
use isobar_types::Type;

use crate::values::Values;
pub use functions::{Function, Memory};

/// A bolt whose state its operator and inputs describe.
#[derive(Default)]
pub struct Shape {
    /// What must stay the same for any of its state to be of use, such as the windows' size.
    pub rule: String,
    /// What messages say that it has, if that differs.
    pub rule_name: &'static str,
    /// A join has two.
    pub sides: Vec<Side>,
    /// They read the first side.
    pub functions: Vec<Function>,
    pub outputs: Vec<Output>,
    /// Whether it may take back rows that it has emitted.
    pub retracts: bool,
    /// Whether it can tell from its state all the rows that it has emitted and not taken back.
    pub lists_rows: bool,
    /// Whether its result depends on which columns it stores, since it breaks ties by them.
    pub orders_by_values: bool,
}

/// One kind of rows that a bolt reads.
#[derive(Default)]
pub struct Side {
    /// Which of the component's inputs bring them.
    pub inputs: Range<usize>,
    pub keys: Vec<usize>,
    /// The columns of event time, and those that rows are sorted by.
    pub order: Vec<usize>,
    /// Those that the rule's conditions read.
    pub read: Vec<usize>,
    /// Those that it keeps of each row, with their types.
    pub stored: Vec<(usize, Type)>,
    /// Whether each retraction must be of a row just as it came.
    pub is_changelog: bool,
}

/// A column that a bolt emits.
#[derive(Clone)]
pub enum Output {
    /// The key's column at this position.
    Key(usize),
    /// One of the columns that a side stores.
    Stored { side: usize, at: usize },
    /// The result of the function at this position.
    Function(usize),
    /// One that the rule decides, with its name.
    Own(&'static str, Type),
}

impl Shape {
    /// `None` for any other component.
    pub fn of(component: &Component, values: &mut Values) -> Option<Self> {
        let Some(TableUse::FinalTable { columns, is_changelog }) = &component.table else {
            return operators::shape(component, values);
        };
        let side = Side {
            inputs: 0..component.inputs.len(),
            stored: columns.iter().map(|column| column.kind.clone()).enumerate().collect(),
            is_changelog: *is_changelog,
            ..Side::default()
        };
        Some(Self { sides: vec![side], ..Self::default() })
    }
}

impl Side {
    /// Of these of the component's inputs, with the key that they are grouped by.
    fn keyed(component: &Component, inputs: Range<usize>) -> Self {
        let keys = match &component.inputs[inputs.start].grouping {
            Grouping::Fields(keys) => keys.clone(),
            _ => Vec::new(),
        };
        Self { inputs, keys, ..Self::default() }
    }

    fn keeping(self, layout: &RowLayout, time: Option<usize>) -> Self {
        Self {
            stored: layout.columns.iter().copied().zip(layout.kinds.iter().cloned()).collect(),
            order: layout.order.iter().map(|key| key.column).chain(time).collect(),
            ..self
        }
    }

    /// Its stored columns, if it is the side at this position.
    fn outputs(&self, side: usize) -> impl Iterator<Item = Output> + use<> {
        (0..self.stored.len()).map(move |at| Output::Stored { side, at })
    }
}
