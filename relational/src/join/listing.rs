//! All that an inner or a semi join has emitted, from its state. An outer join also emits rows with a NULL key, which
//! it does not keep.

use arrow::array::{ArrayRef, AsArray};
use isobar_dataflow::{Batch, Result, RowKind};
use isobar_operator_state::{List, Runs, Table};

use super::state::{BufferedRow, JoinState};
use super::{Join, JoinKind, JoinRetention, LEFT, RIGHT};
use crate::rows::Output;

impl Join {
    /// Whether its state tells its whole result.
    pub fn lists_rows(&self) -> bool {
        self.retention == JoinRetention::Forever && matches!(self.kind, JoinKind::Inner | JoinKind::Semi)
    }

    pub(super) fn list_rows(&self, table: &mut Table<JoinState>) -> Result<Vec<Batch>> {
        let emitted_sides = &self.sides[..1 + usize::from(self.kind.gives_pairs())];
        let kinds = emitted_sides.iter().flat_map(|side| side.keeping.kinds.clone()).collect();
        let mut batches = Vec::new();
        let mut output = Output::new(kinds, &mut batches);
        table.for_each(|_, state, runs| {
            let right_rows = records(&state.rows[RIGHT], runs);
            for left in records(&state.rows[LEFT], runs).iter().map(|record| BufferedRow::read(record)) {
                if self.kind.gives_pairs() {
                    for right in &right_rows {
                        output.push(RowKind::Insert, &[left.values, BufferedRow::read(right).values]);
                    }
                } else if left.matches > Some(0) {
                    output.push(RowKind::Insert, &[left.values]);
                }
            }
        });
        output.flush();
        batches.into_iter().map(|candidates| self.emitted(candidates)).collect()
    }

    /// The wanted columns of those pairs that meet the rest of the condition.
    fn emitted(&self, mut pairs: Batch) -> Result<Batch> {
        if let Some((is_read, condition)) = self.residual.as_ref().filter(|_| self.kind.gives_pairs()) {
            let holds = condition.evaluate(&Batch::new(chosen(&pairs, is_read), pairs.rows))?;
            pairs = pairs.filter(holds.as_boolean())?;
        }
        Ok(Batch::new(chosen(&pairs, &self.wanted), pairs.rows))
    }
}

fn records(list: &List, runs: &mut Runs) -> Vec<Vec<u8>> {
    let mut records = Vec::new();
    list.for_each(runs, 0..list.len(), |record| records.push(record.to_vec()));
    records
}

fn chosen(batch: &Batch, is_chosen: &[bool]) -> Vec<ArrayRef> {
    batch
        .columns
        .iter()
        .zip(is_chosen)
        .filter(|(_, is_chosen)| **is_chosen)
        .map(|(column, _)| column.clone())
        .collect()
}
