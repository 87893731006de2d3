//! Brings the state that a bolt has taken over from another plan into its new form, a key group at a time.
//!
//! A task does this before it reads any channel, so no row, barrier or move meets state of the old form.

use std::collections::BTreeMap;
use std::sync::Arc;

use isobar_dataflow::{
    Batch, BoltInstance, BoltOutput, Conversion, Converter, Correction, KeyGroup, KeyGroups, Keys, Registry,
    Result, RowKind, Transform,
};
use isobar_operator_state::GroupSet;

/// A [`Conversion`] that one task has begun.
pub struct Converting {
    /// Those that are still to do.
    groups: Vec<KeyGroup>,
    converter: Converter,
    correction: Option<Correction>,
    earlier: Option<EarlierBolt>,
}

/// The bolt as it was, which is lent each group to tell what it has sent.
struct EarlierBolt {
    bolt: Box<dyn BoltInstance>,
    transforms: Vec<Arc<dyn Transform>>,
}

impl Converting {
    pub fn new(
        conversion: &Conversion,
        owned: &GroupSet,
        key_groups: KeyGroups,
        registry: &Registry,
    ) -> Result<Self> {
        let correction = conversion.correction.as_ref();
        let earlier = match correction.and_then(|correction| correction.earlier.as_ref()) {
            Some(earlier) => Some(EarlierBolt {
                bolt: registry.bolt(&earlier.operator, key_groups, &GroupSet::new())?,
                transforms: registry.transforms(&earlier.transforms)?,
            }),
            None => None,
        };
        Ok(Self {
            groups: owned.iter().rev().copied().collect(),
            converter: conversion.converter(registry)?,
            correction: correction.cloned(),
            earlier,
        })
    }

    pub fn is_done(&self) -> bool {
        self.groups.is_empty()
    }

    /// Converts the next group, and gives its corrections. `transforms` are those of the bolt.
    pub fn step(
        &mut self,
        bolt: &mut dyn BoltInstance,
        transforms: &[Arc<dyn Transform>],
        effects: &mut BoltOutput,
    ) -> Result<Option<Batch>> {
        let Some(group) = self.groups.pop() else { return Ok(None) };
        let mut sent = Batch::new(Vec::new(), 0);
        if let Some(earlier) = &mut self.earlier {
            let lent = GroupSet::from([group]);
            earlier.bolt.state().install(bolt.state().take(&lent));
            let rows = earlier.bolt.list_rows(group);
            bolt.state().install(earlier.bolt.state().take(&lent));
            // A row that fails was reported when it first did.
            let mut unreported = BoltOutput { diverts: true, ..BoltOutput::default() };
            sent = transformed(rows?, &earlier.transforms, &mut unreported)?;
        }
        bolt.convert(&self.converter, group)?;
        let Some(correction) = &self.correction else { return Ok(None) };
        changes_between(sent, transformed(bolt.list_rows(group)?, transforms, effects)?, correction).map(Some)
    }
}

fn transformed(
    batches: Vec<Batch>,
    transforms: &[Arc<dyn Transform>],
    effects: &mut BoltOutput,
) -> Result<Batch> {
    let apply = |rows| transforms.iter().try_fold(rows, |rows, transform| transform.apply(rows))?.expanded();
    let batches =
        batches.into_iter().map(|batch| effects.transform(batch, apply)).collect::<Result<Vec<_>>>()?;
    Batch::concat(batches.into_iter().filter(|batch| batch.rows > 0).collect())
}

/// The changes that turn the rows `before` into those `after`. Those of one key stay together.
fn changes_between(
    before: Batch,
    after: Batch,
    Correction { key, repeats, .. }: &Correction,
) -> Result<Batch> {
    let old_rows = before.rows;
    let all = Batch::concat([before, after].into_iter().filter(|batch| batch.rows > 0).collect())?;
    if all.rows == 0 {
        return Ok(all);
    }
    let whole_rows = Keys::encode(&all.columns, all.rows);
    let keys = Keys::encode(key.iter().map(|at| &all.columns[*at]), all.rows);
    // By key and then by value, the rows that are on one side only.
    let mut unmatched = BTreeMap::<_, BTreeMap<_, Vec<usize>>>::new();
    for row in 0..all.rows {
        let copies =
            unmatched.entry(keys.get(row).bytes).or_default().entry(whole_rows.get(row).bytes).or_default();
        if copies.pop_if(|copy| !repeats && *copy < old_rows && row >= old_rows).is_none() {
            copies.push(row);
        }
    }
    let mut rows = Vec::new();
    let mut kinds = Vec::new();
    for of_key in unmatched.into_values() {
        let (gone, come): (Vec<_>, Vec<_>) = of_key.into_values().flatten().partition(|row| *row < old_rows);
        if gone.len() == 1 && come.len() == 1 {
            kinds.extend([RowKind::UpdateBefore, RowKind::UpdateAfter]);
        } else {
            kinds.extend(gone.iter().map(|_| RowKind::Delete).chain(come.iter().map(|_| RowKind::Insert)));
        }
        rows.extend(gone.into_iter().chain(come).map(|row| row as u32));
    }
    Ok(Batch { kinds: Some(kinds), ..all.take(rows)? })
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int64Array};
    use isobar_types::column;

    use super::*;

    fn batch(rows: &[[i64; 2]]) -> Batch {
        let column =
            |at: usize| Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row[at]))) as ArrayRef;
        Batch::new(vec![column(0), column(1)], rows.len())
    }

    #[test]
    fn only_rows_that_differ_are_sent() {
        let before = batch(&[[1, 10], [2, 20], [3, 30], [3, 30]]);
        let after = batch(&[[4, 40], [3, 30], [2, 21], [1, 10]]);
        let changes =
            changes_between(before, after, &Correction { earlier: None, key: vec![0], repeats: false })
                .unwrap();
        let change = |row| {
            format!("{}{}", changes.kind(row).symbol(), column::integers(&changes.columns[1]).value(row))
        };
        assert_eq!(Vec::from_iter((0..changes.rows).map(change)), ["-U20", "+U21", "-D30", "+I40"]);
    }
}
