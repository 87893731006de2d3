//! Rows that an earlier plan stored, with the present columns.

use isobar_dataflow::{Result, RowConverter};
use isobar_operator_state::{List, Runs};

use super::BATCH_ROWS;

/// Converts each of a list's records. `values_of` gives the end of one that has its values, unless it has none, and
/// `put` adds a converted record to the new list.
pub fn convert_list(
    list: &mut List,
    runs: &mut Runs,
    converter: &RowConverter,
    values_of: impl Fn(&[u8]) -> Option<&[u8]>,
    mut put: impl FnMut(&mut List, &mut Runs, &[u8]),
) -> Result<()> {
    let mut old = std::mem::take(list);
    while !old.is_empty() {
        let taken = 0..old.len().min(BATCH_ROWS);
        let mut records = Vec::new();
        old.for_each(runs, taken.clone(), |record| records.push(record.to_vec()));
        old.remove(runs, taken);
        let mut converted = converter
            .convert_encoded(records.iter().filter_map(|record| values_of(record)).collect())?
            .into_iter();
        for mut record in records {
            if let Some(length) = values_of(&record).map(<[u8]>::len) {
                record.truncate(record.len() - length);
                record.extend(converted.next().into_iter().flatten());
            }
            put(list, runs, &record);
        }
    }
    old.clear(runs);
    Ok(())
}

/// For a list whose order does not depend on its values.
pub fn append(list: &mut List, runs: &mut Runs, record: &[u8]) {
    list.push(runs, &[record]);
}
