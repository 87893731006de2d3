//! A query as a tree of relational operators, with every name resolved and every type known.
//!
//! This file has the tree. `column` and `table` say what its columns and leaves are. `time`, `join`,
//! `ordering` and `sampling` build the operators that need some analysis, `pushdown` moves filters, and
//! `keys` finds which columns tell rows apart.

mod column;
mod join;
mod keys;
mod ordering;
mod pushdown;
mod sampling;
mod table;
mod time;

use std::rc::Rc;

use isobar_dataflow::{Changes, Reject};
use isobar_relational::{Aggregate, Expr, FixedWindows, Pattern, Sequence};
use isobar_types::{Field, SortKey, Type, Value};

pub use column::{Column, TimeAttribute, time_attribute_of};
pub use join::{AsOf, Join, JoinKey};
pub use ordering::{Over, Rank};

pub use table::{
    ALIGNMENT_GROUP, IDLE_TIMEOUT, INITIAL_RATE, MAX_DRIFT, MAX_RATE, MIN_RATE, SAMPLE_SEED, Sampling, Table,
    TableColumn, Watermark,
};
pub use time::last_millisecond;

use crate::Position;

/// A `SELECT` or an `INSERT`: a plan, and where its rows go.
#[derive(Clone)]
pub struct Query {
    pub at: Position,
    pub plan: Rc<Plan>,
    /// `None` prints the result.
    pub into: Option<Rc<Table>>,
    /// The order of the printed table, which may use columns that are not shown.
    pub order: Vec<SortKey>,
    /// How many of the first columns are shown.
    pub shown: usize,
    /// Whether its rows replace those that the table has.
    pub overwrites: bool,
    /// The value of each of the table's partition columns, if the statement gives them all.
    pub static_partition: Option<Vec<Value<'static>>>,
}

/// One operator, with the operators under it. Expressions name the columns of its inputs by position.
pub struct Plan {
    pub operation: Operation,
    pub inputs: Vec<Rc<Plan>>,
    pub columns: Vec<Column>,
    /// Whether its rows can be retracted.
    pub updating: bool,
    /// Whether a retraction may differ from its row, because something like `NOW()` was computed for each.
    pub unrepeatable: bool,
    /// How many operators it comes to, with each view counted wherever it is used.
    pub size: usize,
}

/// What an operator does to the rows of its inputs.
#[derive(Clone)]
pub enum Operation {
    /// Every column of the table.
    Scan(Rc<Table>),
    Values(Vec<Vec<Expr>>),
    Project(Vec<Expr>),
    Filter(Expr),
    /// The rows of all the inputs, with their copies.
    Union,
    /// The input's columns, then the window's three.
    Window {
        time: usize,
        windows: Windows,
    },
    /// The input's first `keys` columns, the aggregates, and the window's three if there is one.
    Aggregate {
        keys: usize,
        aggregates: Vec<Aggregate>,
        window: Option<Windowing>,
    },
    /// Puts the wall clock's time in this column, and makes that event time.
    Clock(usize),
    /// Appends the local time of this `TIMESTAMP_LTZ`, and makes that event time.
    LocalTime(usize),
    /// The left input's columns, then the right's or the mark.
    Join(Box<Join>),
    /// The input's columns, then the row's place.
    Rank(Rank),
    /// The input's columns, then one for each function.
    Over(Over),
    /// The input's first `keys` columns, then the measures. Time is the first in `order`.
    Recognize {
        keys: usize,
        order: Vec<SortKey>,
        pattern: Pattern,
    },
    /// The input's columns, the element's position, and the element or its fields.
    Unnest(Unnesting),
    /// The input's columns, then an array of the table's stored rows that match.
    Lookup(Lookup),
    /// The rows that the rest of the job puts on this side stream.
    Rejects(usize),
    /// Some of the input's rows: its columns, then the row's weight.
    Sample(Sampling),
}

/// A row for each element of a list.
#[derive(Clone, Copy, PartialEq)]
pub struct Unnesting {
    /// The input's column with the list.
    pub list: usize,
    /// Whether a row with no elements is kept.
    pub outer: bool,
    /// Whether the list only has an element for each grouping set of the aggregate above.
    pub is_for_grouping_sets: bool,
}

/// A join that asks a table for rows by key.
#[derive(Clone)]
pub struct Lookup {
    pub table: Rc<Table>,
    /// What the table is asked for.
    pub keys: Vec<LookupKey>,
    /// What else must hold, over the columns that unnesting the array would give.
    pub condition: Option<Expr>,
}

/// One equality that a lookup asks the table for.
#[derive(Clone, Copy)]
pub struct LookupKey {
    /// A column of the input.
    pub probe: usize,
    /// The table's stored column that must equal it.
    pub stored: usize,
}

/// The windows of an aggregate.
#[derive(Clone, PartialEq)]
pub struct Windowing {
    /// The input's column that decides which windows a row is in.
    pub time: usize,
    pub windows: Windows,
}

/// How rows are put in windows. Lengths are in microseconds.
#[derive(Clone, Debug, PartialEq)]
pub enum Windows {
    Fixed(FixedWindows),
    /// Under an aggregate, its keys are the partition.
    Session {
        gap: i64,
        partition: Vec<usize>,
    },
}

impl Plan {
    /// Works out from the inputs whether it is updating and unrepeatable, and its size.
    pub fn new(operation: Operation, inputs: Vec<Rc<Self>>, columns: Vec<Column>) -> Rc<Self> {
        let updates = match &operation {
            Operation::Scan(table) => table.changes != Changes::Appends,
            Operation::Aggregate { window, .. } => window.is_none(),
            Operation::Join(join) => join.retracts(),
            Operation::Rank(rank) => rank.retracts(),
            Operation::Over(over) => matches!(over.sequence, Sequence::Revised { .. }),
            _ => false,
        };
        let updating = updates || inputs.iter().any(|input| input.updating);
        let volatile = match &operation {
            Operation::Project(exprs) => exprs.iter().any(Expr::is_volatile),
            Operation::Filter(condition) => condition.is_volatile(),
            Operation::Lookup(_) => true,
            Operation::Join(join) => join.residual.iter().any(Expr::is_volatile),
            _ => false,
        };
        let unrepeatable = (updating && volatile) || inputs.iter().any(|input| input.unrepeatable);
        let size = inputs.iter().fold(1_usize, |size, input| size.saturating_add(input.size));
        Rc::new(Self { operation, inputs, columns, updating, unrepeatable, size })
    }

    /// What a `SELECT` with no `FROM` reads.
    pub fn one_row() -> Rc<Self> {
        Self::new(Operation::Values(vec![Vec::new()]), Vec::new(), Vec::new())
    }

    /// All the table's rows. A changelog's have no event time.
    pub fn scan(table: Rc<Table>) -> Rc<Self> {
        let columns = table
            .columns
            .iter()
            .map(|declared| declared.column.delayed(table.changes == Changes::Appends))
            .collect();
        Self::new(Operation::Scan(table), Vec::new(), columns)
    }

    /// This operator and all those under it.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut unvisited = vec![self];
        std::iter::from_fn(move || {
            unvisited.pop().inspect(|plan| unvisited.extend(plan.inputs.iter().map(Rc::as_ref)))
        })
    }

    /// The names and types of its columns.
    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|column| Field::new(&column.name, column.kind.clone())).collect()
    }

    /// An expression over its columns as SQL, with their names.
    pub fn describe(&self, expr: &Expr) -> String {
        expr.to_sql(&|at| self.columns[at].name.clone())
    }

    /// An expression that reads this column.
    pub fn column(&self, at: usize) -> Expr {
        Expr::column(at, self.columns[at].kind.clone())
    }

    /// An expression for each column.
    pub fn all_columns(&self) -> impl Iterator<Item = Expr> {
        (0..self.columns.len()).map(|at| self.column(at))
    }

    /// Each column under its own name, for [`Plan::project`].
    pub fn named_columns(&self) -> Vec<(String, Expr)> {
        self.columns.iter().enumerate().map(|(at, column)| (column.name.clone(), self.column(at))).collect()
    }

    /// A column for each name and expression.
    pub fn project(self: &Rc<Self>, outputs: Vec<(String, Expr)>) -> Rc<Self> {
        let column = |(name, expr): &(String, Expr)| Column {
            name: name.clone(),
            kind: expr.kind.clone(),
            attribute: time_attribute_of(expr, &self.columns),
        };
        let columns = outputs.iter().map(column).collect();
        Self::new(
            Operation::Project(outputs.into_iter().map(|(_, expr)| expr).collect()),
            vec![self.clone()],
            columns,
        )
    }

    /// Each column is named after its expression.
    pub fn compute(self: &Rc<Self>, exprs: impl IntoIterator<Item = Expr>) -> Rc<Self> {
        self.project(exprs.into_iter().map(|expr| (self.describe(&expr), expr)).collect())
    }

    /// Only these columns, in this order.
    pub fn select_columns(self: &Rc<Self>, columns: impl IntoIterator<Item = usize>) -> Rc<Self> {
        let columns = Vec::from_iter(columns);
        if columns.iter().copied().eq(0..self.columns.len()) {
            self.clone()
        } else {
            self.compute(columns.into_iter().map(|at| self.column(at)))
        }
    }

    /// Appends a column for each expression that is not one already, and tells where they all are.
    pub fn with_exprs(self: &Rc<Self>, exprs: &[Expr]) -> (Rc<Self>, Vec<usize>) {
        let mut all: Vec<_> = self.all_columns().collect();
        let positions = exprs.iter().map(|expr| position_in(&mut all, expr)).collect();
        (if all.len() == self.columns.len() { self.clone() } else { self.compute(all) }, positions)
    }

    /// `list` must be an array or a map. Also tells where the element's position is.
    pub fn unnest(self: &Rc<Self>, list: Expr, outer: bool) -> (Rc<Self>, usize) {
        let elements = match list.kind.element().expect("invariant: it is a list") {
            Type::Row(fields) => fields,
            kind => vec![Field::new("EXPR$0", kind)],
        };
        let (input, list) = self.with_exprs(&[list]);
        let added = [Field::new("ordinality", Type::Int)].into_iter().chain(elements);
        let columns = input
            .columns
            .iter()
            .cloned()
            .chain(added.map(|field| Column::plain(field.name, field.kind)))
            .collect();
        let position = input.columns.len();
        let unnesting = Unnesting { list: list[0], outer, is_for_grouping_sets: false };
        (Self::new(Operation::Unnest(unnesting), vec![input], columns), position)
    }
}

/// Where the item is in the list, to which it is added if it is new.
pub fn position_in<T: Clone + PartialEq>(list: &mut Vec<T>, item: &T) -> usize {
    list.iter().position(|known| known == item).unwrap_or_else(|| {
        list.push(item.clone());
        list.len() - 1
    })
}

/// What messages and component names call the rows of a side stream.
pub fn rejected_rows(stream: usize) -> &'static str {
    if stream == Reject::BAD { "bad" } else { "late" }
}

impl Query {
    /// One that adds all of the plan's columns to the table.
    pub fn into_table(at: Position, plan: Rc<Plan>, table: Rc<Table>) -> Self {
        let shown = table.stored.len();
        Self {
            at,
            plan,
            into: Some(table),
            order: Vec::new(),
            shown,
            overwrites: false,
            static_partition: None,
        }
    }

    /// Whether its result may depend on a watermark. A partition may be complete once that has passed it.
    pub fn uses_time(&self) -> bool {
        use Operation::{Aggregate, Filter, Lookup, Project, Rejects, Sample, Scan, Union, Unnest, Values};
        let ignores_time = |part: &Plan| {
            matches!(
                part.operation,
                Scan(_)
                    | Values(_)
                    | Project(_)
                    | Filter(_)
                    | Union
                    | Unnest(_)
                    | Lookup(_)
                    | Rejects(_)
                    | Sample(_)
                    | Aggregate { window: None, .. }
            )
        };
        !self.plan.parts().all(ignores_time)
            || self.into.as_ref().is_some_and(|table| !table.partition.is_empty())
    }

    /// Whether any column on its way holds nanoseconds.
    pub fn has_nanos(&self) -> bool {
        self.plan.parts().flat_map(|part| &part.columns).any(|column| column.kind.contains(&Type::has_nanos))
    }
}
