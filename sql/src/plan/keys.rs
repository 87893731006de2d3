//! Which columns tell a plan's rows apart.

use isobar_dataflow::Changes;
use isobar_relational::Ties;

use super::{Lookup, Operation, Plan};

impl Lookup {
    /// Whether it asks for the table's whole primary key.
    pub fn finds_one(&self) -> bool {
        let key = self.table.spec().key;
        !key.is_empty() && key.iter().all(|at| self.keys.iter().any(|key| key.stored == *at))
    }
}

impl Plan {
    /// Whether, at any time, at most one row has each value of these columns, and all the changes to that row
    /// come from one task. False where that is not known.
    pub fn is_keyed_by(&self, columns: &[usize]) -> bool {
        let has_all = |key: &[usize]| key.iter().all(|at| columns.contains(at));
        match &self.operation {
            Operation::Scan(table) => table.changes == Changes::Upserts && has_all(&table.key()),
            Operation::Aggregate { keys, window: None, .. } => has_all(&Vec::from_iter(0..*keys)),
            Operation::Rank(rank) if rank.ties != Ties::ByValue => {
                has_all(&rank.partition) && (rank.limit == 1 || columns.contains(&(self.columns.len() - 1)))
            }
            Operation::Project(exprs) => self.inputs[0]
                .is_keyed_by(&Vec::from_iter(columns.iter().filter_map(|at| exprs[*at].as_column()))),
            Operation::Filter(_) => self.inputs[0].is_keyed_by(columns),
            Operation::Unnest(_) => match &self.inputs[0].operation {
                Operation::Lookup(lookup) => {
                    let input = &self.inputs[0].inputs[0];
                    lookup.finds_one()
                        && input.is_keyed_by(&Vec::from_iter(
                            columns.iter().copied().filter(|at| *at < input.columns.len()),
                        ))
                }
                _ => false,
            },
            _ => false,
        }
    }
}
