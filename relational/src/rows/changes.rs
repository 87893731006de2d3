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
    let (before, after) = (&mut before[same..], &mut after[same..]);
    before.sort_unstable();
    after.sort_unstable();

    let (mut gone, mut come, mut after) = (Vec::new(), Vec::new(), after.iter().copied().peekable());
    for old in before.iter().copied() {
        come.extend(std::iter::from_fn(|| after.next_if(|new| *new < old)));
        if after.next_if_eq(&old).is_none() {
            gone.push(old);
        }
    }
    come.extend(after);
    let (leaves, joins) = match (gone.len(), come.len()) {
        (1, 1) => (RowKind::UpdateBefore, RowKind::UpdateAfter),
        _ => (RowKind::Delete, RowKind::Insert),
    };
    gone.into_iter().for_each(|row| output.push(leaves, &[row]));
    come.into_iter().for_each(|row| output.push(joins, &[row]));
}
