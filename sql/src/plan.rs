//! A query as a tree of relational operators, with every name resolved and every type known.

use std::rc::Rc;
use std::time::Duration;

use isobar_dataflow::{Field, TableSpec, Type};
use isobar_relational::{Aggregate, Expr, FixedWindows};

use crate::{Position, Setting};

pub struct Query {
    pub at: Position,
    pub plan: Rc<Plan>,
    /// `None` prints the result.
    pub into: Option<Rc<Table>>,
}

pub struct Table {
    pub name: String,
    pub at: Position,
    /// The columns that the connector reads or writes.
    pub stored: Vec<Field>,
    /// Every column, as an expression over the stored ones.
    pub columns: Vec<(Column, Expr)>,
    /// The event-time column and its watermark's delay.
    pub watermark: Option<(usize, Duration)>,
    /// The stored columns that it is `PARTITIONED BY`.
    pub partition: Vec<usize>,
    pub options: Vec<Setting>,
}

impl Table {
    pub fn spec(&self) -> TableSpec {
        let options = self.options.iter().map(|option| (option.key.clone(), option.value.clone()));
        TableSpec {
            columns: self.stored.clone(),
            partition: self.partition.clone(),
            options: options.collect(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub kind: Type,
    pub meaning: Meaning,
}

/// What a column is to windows. It survives only where the column is passed on unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Plain,
    EventTime,
    ProcessingTime,
    WindowStart,
    WindowEnd,
    /// A millisecond before the window's end. It is event time to a later window.
    WindowTime,
}

impl Meaning {
    pub fn is_of_window(self) -> bool {
        matches!(self, Self::WindowStart | Self::WindowEnd | Self::WindowTime)
    }

    pub fn is_event_time(self) -> bool {
        matches!(self, Self::EventTime | Self::WindowTime)
    }
}

impl Column {
    pub fn plain(name: impl Into<String>, kind: Type) -> Self {
        Self { name: name.into(), kind, meaning: Meaning::Plain }
    }

    pub fn of_window() -> [Self; 3] {
        [
            ("window_start", Meaning::WindowStart),
            ("window_end", Meaning::WindowEnd),
            ("window_time", Meaning::WindowTime),
        ]
        .map(|(name, meaning)| Self { name: name.into(), kind: Type::Timestamp(3), meaning })
    }
}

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

#[derive(Clone)]
pub enum Operation {
    Scan(Rc<Table>),
    Values(Vec<Vec<Expr>>),
    Project(Vec<Expr>),
    Filter(Expr),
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
        window: Option<(usize, Windows)>,
    },
}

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
    pub fn new(operation: Operation, inputs: Vec<Rc<Self>>, columns: Vec<Column>) -> Rc<Self> {
        let updating = matches!(operation, Operation::Aggregate { window: None, .. })
            || inputs.iter().any(|it| it.updating);
        let volatile = match &operation {
            Operation::Project(exprs) => exprs.iter().any(Expr::is_volatile),
            Operation::Filter(condition) => condition.is_volatile(),
            _ => false,
        };
        let unrepeatable = (updating && volatile) || inputs.iter().any(|input| input.unrepeatable);
        let size = inputs.iter().fold(1_usize, |size, input| size.saturating_add(input.size));
        Rc::new(Self { operation, inputs, columns, updating, unrepeatable, size })
    }

    pub fn column(&self, at: usize) -> Expr {
        Expr::column(at, self.columns[at].kind.clone())
    }

    /// Each column under its own name, for [`Plan::project`].
    pub fn everything(&self) -> Vec<(String, Expr)> {
        self.columns.iter().enumerate().map(|(at, column)| (column.name.clone(), self.column(at))).collect()
    }

    pub fn project(self: &Rc<Self>, outputs: Vec<(String, Expr)>) -> Rc<Self> {
        let column = |(name, expr): &(String, Expr)| Column {
            name: name.clone(),
            kind: expr.kind.clone(),
            meaning: meaning_of(expr, &self.columns),
        };
        let columns = outputs.iter().map(column).collect();
        Self::new(
            Operation::Project(outputs.into_iter().map(|(_, expr)| expr).collect()),
            vec![self.clone()],
            columns,
        )
    }

    pub fn filter(self: &Rc<Self>, condition: Expr) -> Rc<Self> {
        Self::new(Operation::Filter(condition), vec![self.clone()], self.columns.clone())
    }

    pub fn window(self: &Rc<Self>, time: usize, windows: Windows) -> Rc<Self> {
        // A session's rows come out when it closes, by which time the watermark has passed them.
        let keeps = |meaning| meaning == Meaning::EventTime && matches!(windows, Windows::Fixed(_));
        let earlier = self
            .columns
            .iter()
            .map(|it| if keeps(it.meaning) { it.clone() } else { Column::plain(&it.name, it.kind.clone()) });
        let columns = earlier.chain(Column::of_window()).collect();
        Self::new(Operation::Window { time, windows }, vec![self.clone()], columns)
    }
}

pub fn meaning_of(expr: &Expr, input: &[Column]) -> Meaning {
    match &expr.node {
        isobar_relational::Node::Column(at) => input[*at].meaning,
        isobar_relational::Node::Call(name) if name == "PROCTIME" => Meaning::ProcessingTime,
        _ => Meaning::Plain,
    }
}

/// `window_time`, from `window_end`.
pub fn last_millisecond(end: Expr) -> Expr {
    let millisecond = Expr::literal(isobar_dataflow::time::MILLISECOND, Type::DayInterval);
    isobar_relational::Arithmetic::Subtract
        .of(end, millisecond)
        .expect("invariant: a window's end is a timestamp")
}
