//! The changelog between two versions of some rows.

use isobar_dataflow::RowKind;

use super::Output;

/// Retractions come first, so a reader never holds more rows than one of the versions has.
pub fn emit_difference(mut before: Vec<&[u8]>, mut after: Vec<&[u8]>, output: &mut Output) {
    while !before.is_empty() && before.last() == after.last() {
        before.pop();
        after.pop();
    }
    let same = before.iter().zip(&after).take_while(|(old, new)| old == new).count();
    let before = &mut before[same..];
    let after = &mut after[same..];
    before.sort_unstable();
    after.sort_unstable();

    let mut removed = Vec::new();
    let mut added = Vec::new();
    let mut after = after.iter().copied().peekable();
    for old in before.iter().copied() {
        added.extend(std::iter::from_fn(|| after.next_if(|new| *new < old)));
        if after.next_if_eq(&old).is_none() {
            removed.push(old);
        }
    }
    added.extend(after);
    let is_update = removed.len() == 1 && added.len() == 1;
    for row in removed {
        output.push(if is_update { RowKind::UpdateBefore } else { RowKind::Delete }, &[row]);
    }
    for row in added {
        output.push(if is_update { RowKind::UpdateAfter } else { RowKind::Insert }, &[row]);
    }
}
