//! A catalog that is only a folder. Version N of a table is `metadata/vN.metadata.json`, and whoever writes that first wins.

use std::collections::BTreeMap;
use std::path::PathBuf;

use isobar_dataflow::{Error, Result};
use isobar_security::Sandbox;
use isobar_types::time::{self, MILLISECOND};
use serde_json::{Value, json};

use super::{Entry, Loaded};
use crate::filesystem::store::Store;
use crate::iceberg::Parameters;
use crate::iceberg::files::Files;
use crate::iceberg::metadata::{Definition, Metadata, Update};
use crate::iceberg::options::WAREHOUSE;
use crate::iceberg::partition::FIRST_FIELD_ID;

/// It has a version that is the latest, or not far behind.
const HINT: &str = "version-hint.text";
const KEPT_VERSIONS: &str = "write.metadata.previous-versions-max";
const USUAL_KEPT_VERSIONS: usize = 100;

pub struct HadoopEntry {
    definition: Definition,
    location: String,
    store: Store,
    /// The table's folder `metadata`.
    folder: PathBuf,
    /// The version that was last loaded, and its text.
    version: u64,
    text: String,
}

fn file_name(version: u64) -> String {
    format!("v{version}.metadata.json")
}

impl HadoopEntry {
    pub fn open(table: &Parameters, sandbox: Option<Sandbox>) -> Result<Self> {
        let warehouse = table.get(&WAREHOUSE)?.unwrap_or_default();
        let location =
            format!("{}/{}/{}", warehouse.trim_end_matches('/'), table.namespace.join("/"), table.table);
        let mut files = Files::new(table, &BTreeMap::new(), sandbox)?;
        let (store, folder) = files.reach(&format!("{location}/metadata"))?;
        Ok(Self {
            definition: table.definition.clone(),
            location,
            store: store.clone(),
            folder,
            version: 0,
            text: String::new(),
        })
    }

    fn has(&self, version: u64) -> Result<bool> {
        Ok(self.store.size(&self.folder.join(file_name(version)))?.is_some())
    }

    /// 0 if there is none. The folder is listed only if neither the last version nor the hint leads anywhere.
    fn latest_version(&self) -> Result<u64> {
        let hinted =
            || String::from_utf8(self.store.get(&self.folder.join(HINT)).ok()?).ok()?.trim().parse().ok();
        let mut version = if self.has(self.version)? { self.version } else { hinted().unwrap_or(0) };
        if !self.has(version)? {
            let files = self.store.output_in(&self.folder)?;
            let names = Vec::from_iter(
                files.iter().filter_map(|file| file.file_name()?.to_str()?.strip_suffix(".metadata.json")),
            );
            version = names.iter().filter_map(|name| name.strip_prefix('v')?.parse().ok()).max().unwrap_or(0);
            if version == 0 && !names.is_empty() {
                return Err(Error::Final(format!(
                    "{} is another catalog's table, or has compressed metadata; name that catalog",
                    self.location
                )));
            }
        }
        while self.has(version + 1)? {
            version += 1;
        }
        Ok(version)
    }

    /// Gives false if that version is there already, or was and has been pruned.
    fn publish(&self, version: u64, metadata: &Value) -> Result<bool> {
        let file = self.folder.join(file_name(version));
        if !self.store.put_new(&file, metadata.to_string().into_bytes())? {
            return Ok(false);
        }
        if version > 1 && !self.has(version - 1)? {
            return self.store.remove(&file).map(|()| false);
        }
        self.store.replace(&self.folder.join(HINT), version.to_string().into_bytes()).map(|()| true)
    }
}

impl Entry for HadoopEntry {
    fn load(&mut self) -> Result<Option<Loaded>> {
        self.version = self.latest_version()?;
        if self.version == 0 {
            return Ok(None);
        }
        self.text = String::from_utf8_lossy(&self.store.get(&self.folder.join(file_name(self.version)))?)
            .into_owned();
        Ok(Some(Loaded { metadata: self.text.clone(), config: BTreeMap::new() }))
    }

    fn create(&mut self) -> Result<()> {
        let Definition { schema, last_column_id, spec, .. } = &self.definition;
        let metadata = json!({
            "format-version": 2,
            "table-uuid": uuid::Uuid::new_v4().to_string(),
            "location": self.location,
            "last-sequence-number": 0,
            "last-updated-ms": time::now() / MILLISECOND,
            "last-column-id": last_column_id,
            "schemas": [schema],
            "current-schema-id": schema.schema_id,
            "partition-specs": [spec],
            "default-spec-id": spec.spec_id,
            "last-partition-id": spec.fields.last().map_or(FIRST_FIELD_ID - 1, |field| field.field_id),
            "sort-orders": [{"order-id": 0, "fields": []}],
            "default-sort-order-id": 0,
            "properties": {Definition::PRUNES_METADATA: "true"},
        });
        self.publish(1, &metadata).map(drop)
    }

    fn commit(&mut self, base: &Metadata, updates: &[Update]) -> Result<bool> {
        let mut metadata: Value =
            serde_json::from_str(&self.text).expect("invariant: it was read on loading");
        metadata["last-updated-ms"] = (time::now() / MILLISECOND).max(base.last_updated_ms).into();
        updates.iter().for_each(|update| apply(update, &mut metadata));
        let earlier = format!("{}/metadata/{}", self.location, file_name(self.version));
        let log = list(&mut metadata, "metadata-log");
        log.push(json!({"timestamp-ms": base.last_updated_ms, "metadata-file": earlier}));
        let kept = base
            .properties
            .get(KEPT_VERSIONS)
            .and_then(|count| count.parse().ok())
            .unwrap_or(USUAL_KEPT_VERSIONS)
            .max(1);
        log.drain(..log.len().saturating_sub(kept));
        let is_published = self.publish(self.version + 1, &metadata)?;
        let prunes = base.properties.get(Definition::PRUNES_METADATA).is_some_and(|value| value == "true");
        if let Some(old) = self.version.checked_sub(kept as u64).filter(|_| is_published && prunes) {
            self.store.discard(&self.folder.join(file_name(old)));
        }
        Ok(is_published)
    }
}

fn apply(update: &Update, metadata: &mut Value) {
    match update {
        Update::AddSpec { spec } => list(metadata, "partition-specs").push(json!(spec)),
        Update::AddSnapshot { snapshot } => {
            list(metadata, "snapshots").push(json!(snapshot));
            metadata["last-sequence-number"] = snapshot.sequence_number.into();
        }
        Update::SetSnapshotRef { ref_name, branch } => {
            let entry =
                json!({"timestamp-ms": metadata["last-updated-ms"], "snapshot-id": branch["snapshot-id"]});
            list(metadata, "snapshot-log").push(entry);
            metadata["current-snapshot-id"] = branch["snapshot-id"].clone();
            metadata["refs"][ref_name] = json!(branch);
        }
        Update::SetProperties { updates } => {
            updates.iter().for_each(|(name, value)| metadata["properties"][name] = json!(value));
        }
    }
}

/// It is made if it is not there.
fn list<'a>(metadata: &'a mut Value, name: &str) -> &'a mut Vec<Value> {
    if !metadata[name].is_array() {
        metadata[name] = json!([]);
    }
    metadata[name].as_array_mut().expect("invariant: it is an array")
}
