//! The rows of a plan on their way to the next bolt: where they come from, and where each column is.

use std::collections::BTreeMap;

use isobar_dataflow::{ComponentId, Operator};
use isobar_relational::{Expr, Project, RowLayout};
use isobar_types::SortKey;

use super::Needed;
use crate::plan::Plan;

pub struct Stream {
    /// One for each side of a union. They all have the same columns.
    pub parts: Vec<Part>,
    pub bounded: bool,
    /// Where each of the plan's columns is in a batch, for those that are there.
    positions: BTreeMap<usize, usize>,
    width: usize,
}

pub struct Part {
    pub from: ComponentId,
    /// What is still to be done to the component's output.
    pub transforms: Vec<Operator>,
    pub description: Vec<String>,
}

impl Stream {
    /// `columns` says which of the plan's columns each of the component's is.
    pub fn new(from: ComponentId, columns: impl Iterator<Item = usize>, bounded: bool) -> Self {
        let parts = vec![Part { from, transforms: Vec::new(), description: Vec::new() }];
        Self { parts, bounded, positions: BTreeMap::new(), width: 0 }.holding(columns)
    }

    pub fn union(sides: Vec<Self>) -> Self {
        let join = |mut all: Self, side: Self| {
            all.parts.extend(side.parts);
            Self { bounded: all.bounded && side.bounded, ..all }
        };
        sides.into_iter().reduce(join).expect("invariant: a union has sides")
    }

    pub fn position(&self, column: usize) -> usize {
        self.positions[&column]
    }

    /// An expression over the plan's columns, as one over a batch's.
    pub fn place(&self, expr: &Expr) -> Expr {
        expr.with_columns(&|column| self.position(column))
    }

    /// For a bolt that keeps these of the plan's columns.
    pub fn keeping(&self, plan: &Plan, columns: &[usize], order: &[SortKey]) -> RowLayout {
        RowLayout {
            columns: columns.iter().map(|at| self.position(*at)).collect(),
            kinds: columns.iter().map(|at| plan.columns[*at].kind.clone()).collect(),
            order: order.iter().map(|key| SortKey { column: self.position(key.column), ..*key }).collect(),
        }
    }

    /// Passes the rows through the bolt that `add` makes, which appends the column `appended` if there is one.
    pub fn through(self, appended: Option<usize>, add: impl FnOnce(Self) -> ComponentId) -> Self {
        let (mut positions, width, bounded) = (self.positions.clone(), self.width, self.bounded);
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
        for part in &mut self.parts {
            part.transforms.push(transform.clone());
            part.description.extend(description.clone());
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
        let (mut positions, width) = (self.positions.clone(), self.width);
        let mut longer = self.then(transform, Some(description), columns);
        positions.extend(longer.positions.iter().map(|(column, at)| (*column, width + at)));
        (longer.positions, longer.width) = (positions, width + longer.width);
        longer
    }

    /// Gives each of `outputs`, an expression over `input`, its column number. Renumbering alone costs nothing.
    pub fn project(self, input: &Plan, outputs: Vec<(usize, Expr)>) -> Self {
        let moved = outputs.iter().map(|(column, expr)| Some((*column, self.position(expr.as_column()?))));
        match moved.collect() {
            Some(positions) => Self { positions, ..self },
            None => self.compute(input, outputs),
        }
    }

    /// Makes a batch hold exactly these columns, in order.
    pub fn in_order(self, plan: &Plan, columns: &Needed) -> Self {
        match columns.iter().map(|column| self.position(*column)).eq(0..self.width) {
            true => self,
            false => {
                self.compute(plan, columns.iter().map(|column| (*column, plan.column(*column))).collect())
            }
        }
    }

    fn compute(self, input: &Plan, outputs: Vec<(usize, Expr)>) -> Self {
        let computed = outputs.iter().filter(|(_, expr)| expr.as_column().is_none());
        let computed: Vec<_> = computed.map(|(_, expr)| input.describe(expr)).collect();
        let description = (!computed.is_empty()).then(|| format!("compute {}", computed.join(", ")));
        let project = Project { columns: outputs.iter().map(|(_, expr)| self.place(expr)).collect() };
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
