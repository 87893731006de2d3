//! A table is sampled only on its way to an aggregate, which makes up for it. Any other use gets every row.

use std::rc::Rc;

use isobar_relational::Expr;
use isobar_types::Type;

use super::{Column, Lookup, Operation, Plan, Table, Windows};

impl Plan {
    /// A table that offers to be sampled, and whose rows come here by way of no aggregate.
    pub fn sampled_table(&self) -> Option<&Table> {
        match &self.operation {
            Operation::Scan(table) => table.sampling.as_ref().map(|_| &**table),
            Operation::Aggregate { .. } => None,
            _ => self.inputs.iter().find_map(|input| input.sampled_table()),
        }
    }

    /// Whether its rows are a sample, and so differ from run to run.
    pub fn is_sample(&self) -> bool {
        match self.operation {
            Operation::Sample(_) => true,
            Operation::Aggregate { .. } => false,
            _ => self.inputs.iter().any(|input| input.is_sample()),
        }
    }

    /// A sample of the same rows, with each one's weight appended. `None` if leaving out a row of a table
    /// would do more than leave out what it gives here.
    pub fn weighted(self: &Rc<Self>) -> Option<Rc<Self>> {
        let width = self.columns.len();
        let weight = Column::plain("weight", Type::Double);
        let with_weight = |operation, inputs| {
            Self::new(operation, inputs, [&self.columns[..], std::slice::from_ref(&weight)].concat())
        };
        if self.sampled_table().is_none() {
            let columns = self.all_columns().chain([Expr::literal(1.0, Type::Double)]);
            return Some(with_weight(Operation::Project(columns.collect()), vec![self.clone()]));
        }
        let inputs = || self.inputs.iter().map(Self::weighted).collect::<Option<Vec<_>>>();
        // What the operation appends comes after the weight, which is then moved to the end.
        let appending = |operation, input: Rc<Self>| {
            let before = self.inputs[0].columns.len();
            let columns =
                [&self.columns[..before], std::slice::from_ref(&weight), &self.columns[before..]].concat();
            Self::new(operation, vec![input], columns)
                .select_columns((0..before).chain(before + 1..=width).chain([before]))
        };
        Some(match &self.operation {
            Operation::Scan(table) => {
                with_weight(Operation::Sample(table.sampling.clone()?), vec![self.clone()])
            }
            Operation::Filter(_) | Operation::Union | Operation::Clock(_) => {
                with_weight(self.operation.clone(), inputs()?)
            }
            Operation::Project(exprs) => {
                let weight = Expr::column(self.inputs[0].columns.len(), Type::Double);
                with_weight(Operation::Project([&exprs[..], &[weight]].concat()), inputs()?)
            }
            Operation::LocalTime(_) | Operation::Window { windows: Windows::Fixed(_), .. } => {
                appending(self.operation.clone(), inputs()?.remove(0))
            }
            Operation::Lookup(lookup) if lookup.finds_one() => {
                let before = self.inputs[0].columns.len();
                let condition = lookup
                    .condition
                    .as_ref()
                    .map(|condition| condition.with_columns(&|at| at + usize::from(at >= before)));
                appending(Operation::Lookup(Lookup { condition, ..lookup.clone() }), inputs()?.remove(0))
            }
            Operation::Unnest(_) if matches!(self.inputs[0].operation, Operation::Lookup(_)) => {
                appending(self.operation.clone(), inputs()?.remove(0))
            }
            _ => return None,
        })
    }
}
