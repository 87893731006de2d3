//! `auto-compaction`: a folder's small files are merged while they are hidden, so no reader sees a row twice.
//!
//! They wait until they are enough for a full file, or the oldest has reached the rollover interval. A checkpoint
//! then covers the merged file in their place, and they are deleted once that is complete.

use std::collections::BTreeMap;
use std::path::Path;

use isobar_dataflow::Result;

use super::buffered_file::BufferedFile;
use super::parts::{Part, PartStatus, Parts};
use super::store::Store;
use super::{FileFormat, Parameters};

/// At a barrier, makes pending all the full parts of each folder in which some part `is_due`, or that has enough.
pub fn merge_due(
    table: &Parameters,
    store: &Store,
    root: &Path,
    parts: &mut Parts,
    is_due: impl Fn(&Part) -> bool,
) -> Result<()> {
    let mut folders = BTreeMap::<_, Vec<usize>>::new();
    for (at, part) in parts.list.iter().enumerate().filter(|(_, part)| part.stage == PartStatus::Full) {
        folders.entry(part.folder.clone()).or_default().push(at);
    }
    let is_changelog = matches!(&table.format, FileFormat::Text(format) if format.takes_changes());
    for (folder, waiting) in folders {
        let sizes = Vec::from_iter(waiting.iter().map(|at| parts.list[*at].bytes));
        if sizes.iter().sum::<u64>() < table.file_bytes && !waiting.iter().any(|at| is_due(&parts.list[*at]))
        {
            continue;
        }
        let mut rest = &waiting[..];
        // A merged file has a later number than all others, and a changelog is read in the order of those.
        let mut must_renumber = false;
        for count in bins(&sizes, table.file_bytes) {
            let bin = rest.split_off(..count).unwrap_or_default();
            if count == 1 && !must_renumber {
                parts.list[bin[0]].stage = PartStatus::Pending;
                continue;
            }
            must_renumber = is_changelog;
            let mut merged = BufferedFile::new(table)?;
            for at in bin {
                merged.add_file(table, store.get(&parts.hidden_path(root, &parts.list[*at]))?)?;
                parts.list[*at].stage = PartStatus::Merged;
            }
            let bytes = merged.finish(table)?;
            store.put(&parts.add_whole(root, &folder, bytes.len(), PartStatus::Pending), bytes)?;
        }
    }
    Ok(())
}

/// How many files in turn make each merged one. A bin ends with the file that fills it, and a full file stays alone.
fn bins(sizes: &[u64], target: u64) -> Vec<usize> {
    let mut bins = Vec::new();
    let mut filled = target;
    for size in sizes {
        if filled >= target || *size >= target {
            bins.push(0);
            filled = 0;
        }
        filled += size;
        if let Some(count) = bins.last_mut() {
            *count += 1;
        }
    }
    bins
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_neighbours_are_merged_up_to_the_target() {
        assert_eq!(bins(&[4, 4, 4, 1, 10, 2, 3], 10), [3, 1, 1, 2]);
        assert_eq!(bins(&[], 10), [0; 0]);
    }
}
