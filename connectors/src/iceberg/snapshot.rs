//! Writes the manifests and the list of a snapshot that adds some files to a table's current one.

use std::collections::BTreeMap;

use isobar_dataflow::{Error, Result};
use isobar_types::time::{self, MILLISECOND};

use super::catalog::Table;
use super::data_file::DataFile;
use super::manifest::{self, Group, Record};
use super::metadata::Snapshot;

/// Its own manifests are known by this number, since some stores take only the usual form of a name. No others are merged,
/// because they may have fields that it would drop.
const OWN_ENDING: &str = "-m1502472.avro";
/// Once a group has this many small manifests, they become one. Otherwise each list would be longer than the last.
const MERGED_AT: usize = 50;
const SMALL_BYTES: i64 = 256 << 10;

/// `summary` is what the snapshot says besides its counts.
pub fn write(table: &mut Table, added: &[DataFile], summary: BTreeMap<String, String>) -> Result<Snapshot> {
    let Table { metadata, files } = table;
    let parent = metadata.current_snapshot();
    let usual_folder = || format!("{}/metadata", metadata.location.trim_end_matches('/'));
    let folder = metadata
        .properties
        .get("write.metadata.path")
        .map_or_else(usual_folder, |path| path.trim_end_matches('/').into());
    let snapshot_id = rand::random_range(1..i64::MAX);
    let snapshot = Snapshot {
        snapshot_id,
        parent_snapshot_id: parent.map(|parent| parent.snapshot_id),
        sequence_number: metadata.last_sequence_number + 1,
        timestamp_ms: (time::now() / MILLISECOND).max(metadata.last_updated_ms),
        manifest_list: format!("{folder}/snap-{snapshot_id}-0-{}.avro", uuid::Uuid::new_v4()),
        summary: counts(added, parent).into_iter().chain(summary).collect(),
        schema_id: Some(metadata.current_schema_id),
    };
    let mut list = match parent {
        Some(Snapshot { manifest_list, .. }) => manifest::read(&files.get(manifest_list)?, manifest_list)?,
        None => Vec::new(),
    };
    let mut groups = BTreeMap::<Group, Vec<Record>>::new();
    for file in added {
        let spec = metadata
            .spec(file.spec_id)
            .ok_or_else(|| Error::Final(format!("the partition spec {} has been removed", file.spec_id)))?;
        let group = Group { spec_id: file.spec_id, has_deletes: !file.equality_ids.is_empty() };
        groups.entry(group).or_default().push(manifest::added(file, spec));
    }
    for (group, mut entries) in groups {
        let is_small = |listed: &Record| {
            listed.group() == group
                && listed.location().ends_with(OWN_ENDING)
                && listed.number("manifest_length") < Some(SMALL_BYTES)
        };
        if list.iter().filter(|listed| is_small(listed)).count() >= MERGED_AT {
            for listed in list.extract_if(.., |listed| is_small(listed)) {
                let earlier = manifest::read(&files.get(listed.location())?, listed.location())?;
                entries
                    .extend(earlier.into_iter().filter_map(|entry| manifest::carried_over(entry, &listed)));
            }
        }
        let location = format!("{folder}/{}{OWN_ENDING}", uuid::Uuid::new_v4());
        let (bytes, listed) = manifest::write_manifest(metadata, &snapshot, group, &location, entries)?;
        files.put(&location, bytes)?;
        list.insert(0, listed);
    }
    files.put(&snapshot.manifest_list, manifest::write_list(&snapshot, list)?)?;
    Ok(snapshot)
}

/// The snapshot's operation, what it adds, and the totals that its parent has kept.
fn counts(added: &[DataFile], parent: Option<&Snapshot>) -> BTreeMap<String, String> {
    let (deletes, data): (Vec<_>, Vec<_>) = added.iter().partition(|file| !file.equality_ids.is_empty());
    let rows = |files: &[&DataFile]| files.iter().map(|file| file.rows).sum::<i64>();
    let operation = match (data.is_empty(), deletes.is_empty()) {
        (_, true) => "append",
        (true, false) => "delete",
        (false, false) => "overwrite",
    };
    let counts = [
        ("data-files", data.len() as i64),
        ("records", rows(&data)),
        ("delete-files", deletes.len() as i64),
        ("equality-deletes", rows(&deletes)),
        ("position-deletes", 0),
        ("files-size", added.iter().map(|file| file.bytes).sum()),
    ];
    let mut summary = BTreeMap::from([("operation".to_owned(), operation.to_owned())]);
    for (name, count) in counts {
        let total = format!("total-{name}");
        let before = parent.map_or(Some(0), |parent| parent.summary.get(&total)?.parse::<i64>().ok());
        summary.extend(before.map(|before| (total, (before + count).to_string())));
        summary.extend((count > 0).then(|| (format!("added-{name}"), count.to_string())));
    }
    summary
}
