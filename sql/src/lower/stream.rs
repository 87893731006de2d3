//! The rows of a plan on their way to the next bolt: where they come from, and where each column is.

use std::collections::BTreeMap;

use isobar_dataflow::{ComponentId, Operator};
use isobar_relational::{Expr, Project, RowLayout};
use isobar_types::SortKey;

use super::ColumnSet;
use super::shared::SharedOutput;
use crate::plan::Plan;

/// Rows that no bolt reads yet.
#[derive(Clone)]
pub struct Stream {
    /// One for each side of a union. They all have the same columns.
    pub branches: Vec<Branch>,
    /// Whether the rows are sure to end.
    pub bounded: bool,
    /// Where each of the plan's columns is in a batch, for those that are there.
    positions: BTreeMap<usize, usize>,
    width: usize,
}

/// One of the components that a stream's rows come from.
#[derive(Clone)]
pub struct Branch {
    pub from: ComponentId,
    /// What is still to be done to the component's output.
    pub transforms: Vec<Operator>,
    /// What `explain` says of those transforms.
    pub description: Vec<String>,
    /// If the component is a bolt that has other readers too.
    pub shared: Option<SharedOutput>,
}

impl Stream {
    /// `columns` says which of the plan's columns each of the component's is.
    pub fn new(from: ComponentId, columns: impl Iterator<Item = usize>, bounded: bool) -> Self {
        let branches = vec![Branch { from, transforms: Vec::new(), description: Vec::new(), shared: None }];
        Self { branches, bounded, positions: BTreeMap::new(), width: 0 }.holding(columns)
    }

    /// The rows of all the sides, whose batches must have the same columns in the same order.
    pub fn union(sides: Vec<Self>) -> Self {
        let join = |mut all: Self, side: Self| {
            all.branches.extend(side.branches);
            Self { bounded: all.bounded && side.bounded, ..all }
        };
        sides.into_iter().reduce(join).expect("invariant: a union has sides")
    }

    /// How many columns a batch has.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Where the plan's column is in a batch. It must be there.
    pub fn position(&self, column: usize) -> usize {
        self.positions[&column]
    }

    /// An expression over the plan's columns, as one over a batch's.
    pub fn remap(&self, expr: &Expr) -> Expr {
        expr.with_columns(&|column| self.position(column))
    }

    /// For a bolt that keeps these of the plan's columns.
    pub fn row_layout(&self, plan: &Plan, columns: &[usize], order: &[SortKey]) -> RowLayout {
        RowLayout {
            columns: columns.iter().map(|at| self.position(*at)).collect(),
            kinds: columns.iter().map(|at| plan.columns[*at].kind.clone()).collect(),
            order: order.iter().map(|key| SortKey { column: self.position(key.column), ..*key }).collect(),
        }
    }

    /// Passes the rows through the bolt that `add` makes, which appends the column `appended` if there is
    /// one.
    pub fn through(self, appended: Option<usize>, add: impl FnOnce(Self) -> ComponentId) -> Self {
        let mut positions = self.positions.clone();
        let width = self.width;
        let bounded = self.bounded;
        positions.extend(appended.map(|column| (column, width)));
        let width = width + usize::from(appended.is_some());
        Self { positions, width, ..Self::new(add(self), std::iter::empty(), bounded) }
    }

    /// Adds a transform, whose output is `columns`.
    pub fn then(
        mut self,
        transform: Operator,
        description: Option<String>,
        columns: impl Iterator<Item = usize>,
    ) -> Self {
        for branch in &mut self.branches {
            branch.transforms.push(transform.clone());
            branch.description.extend(description.clone());
        }
        self.holding(columns)
    }

    /// Adds a transform that appends `columns`.
    pub fn then_append(
        self,
        transform: Operator,
        description: String,
        columns: impl Iterator<Item = usize>,
    ) -> Self {
        let mut positions = self.positions.clone();
        let width = self.width;
        let mut longer = self.then(transform, Some(description), columns);
        positions.extend(longer.positions.iter().map(|(column, at)| (*column, width + at)));
        longer.positions = positions;
        longer.width += width;
        longer
    }

    /// Gives each of `outputs`, an expression over `input`, its column number. Renumbering alone costs
    /// nothing.
    pub fn project(self, input: &Plan, outputs: Vec<(usize, Expr)>) -> Self {
        let moved = outputs.iter().map(|(column, expr)| Some((*column, self.position(expr.as_column()?))));
        match moved.collect() {
            Some(positions) => Self { positions, ..self },
            None => self.compute(input, outputs),
        }
    }

    /// Makes a batch hold exactly these columns, in order.
    pub fn in_order(self, plan: &Plan, columns: &ColumnSet) -> Self {
        if columns.iter().map(|column| self.position(*column)).eq(0..self.width) {
            self
        } else {
            self.compute(plan, columns.iter().map(|column| (*column, plan.column(*column))).collect())
        }
    }

    /// The same, but a batch then holds exactly those columns, in that order.
    pub fn compute(self, input: &Plan, outputs: Vec<(usize, Expr)>) -> Self {
        let computed = outputs.iter().filter(|(_, expr)| expr.as_column().is_none());
        let computed: Vec<_> = computed.map(|(_, expr)| input.describe(expr)).collect();
        let description = (!computed.is_empty()).then(|| format!("compute {}", computed.join(", ")));
        let project = Project { columns: outputs.iter().map(|(_, expr)| self.remap(expr)).collect() };
        self.then(
            Operator::new(Project::KIND, &project),
            description,
            outputs.into_iter().map(|(column, _)| column),
        )
    }

    fn holding(self, columns: impl Iterator<Item = usize>) -> Self {
        let positions: Vec<_> = columns.zip(0..).collect();
        Self { width: positions.len(), positions: positions.into_iter().collect(), ..self }
    }
}
