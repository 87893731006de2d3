//! As much of a table's metadata as a writer needs, and what a new table is made from.

use std::collections::BTreeMap;

use isobar_dataflow::TableSpec;
use serde::{Deserialize, Serialize};

use super::options::{LOCATION, PARTITIONING};
use super::partition::Spec;
use super::schema::{FieldIds, Schema};
use crate::{Options, Planned, table_error};

/// The branch that is written.
pub const MAIN: &str = "main";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Metadata {
    pub table_uuid: String,
    pub location: String,
    #[serde(default)]
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub schemas: Vec<Schema>,
    pub current_schema_id: i32,
    pub partition_specs: Vec<Spec>,
    pub default_spec_id: i32,
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
    pub current_snapshot_id: Option<i64>,
    pub snapshots: Option<Vec<Snapshot>>,
    /// Each with its settings for retention.
    pub refs: Option<BTreeMap<String, serde_json::Map<String, serde_json::Value>>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    pub snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    #[serde(default)]
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    #[serde(default)]
    pub manifest_list: String,
    #[serde(default)]
    pub summary: BTreeMap<String, String>,
    pub schema_id: Option<i32>,
}

/// A change to a table's metadata, as a REST catalog takes it.
#[derive(Serialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Update {
    AddSpec {
        spec: Spec,
    },
    AddSnapshot {
        snapshot: Snapshot,
    },
    SetSnapshotRef {
        ref_name: &'static str,
        #[serde(flatten)]
        branch: serde_json::Map<String, serde_json::Value>,
    },
    SetProperties {
        updates: BTreeMap<String, String>,
    },
}

impl Metadata {
    pub fn schema(&self) -> &Schema {
        self.schemas
            .iter()
            .find(|schema| schema.schema_id == self.current_schema_id)
            .expect("invariant: it was checked on loading")
    }

    pub fn spec(&self, id: i32) -> Option<&Spec> {
        self.partition_specs.iter().find(|spec| spec.spec_id == id)
    }

    /// A deletion that is written with this spec reaches every partition.
    pub fn unpartitioned_spec(&self) -> Option<&Spec> {
        self.partition_specs.iter().find(|spec| spec.fields.is_empty())
    }

    pub fn current_snapshot(&self) -> Option<&Snapshot> {
        self.snapshots
            .iter()
            .flatten()
            .find(|snapshot| Some(snapshot.snapshot_id) == self.current_snapshot_id)
    }

    /// Whether it has the schema, the spec and the snapshot that it calls current.
    pub fn is_whole(&self) -> bool {
        self.schemas.iter().any(|schema| schema.schema_id == self.current_schema_id)
            && self.spec(self.default_spec_id).is_some()
            && (self.current_snapshot().is_some() || self.current_snapshot_id.is_none_or(|id| id == -1))
    }
}

/// A table that is to be made.
#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    pub schema: Schema,
    pub last_column_id: i32,
    pub spec: Spec,
    pub location: Option<String>,
}

impl Definition {
    /// Without this, each commit would leave a copy of all the metadata for ever.
    pub const PRUNES_METADATA: &str = "write.metadata.delete-after-commit.enabled";

    pub fn plan(table: &TableSpec, options: &mut Options) -> Planned<Self> {
        let mut nullability = table.nullability();
        for at in &table.key {
            nullability.parts[*at].is_required = true;
        }
        let mut ids = FieldIds::default();
        let fields = ids.fields(&table.declared_columns(), &nullability).map_err(table_error)?;
        let is_exact = |at: &usize| fields[*at].kind.held_as().is_some_and(|held| !held.is_floating());
        if let Some(at) = table.key.iter().find(|at| !is_exact(at)) {
            return Err(table_error(format!(
                "a float or a nested value cannot be in an Iceberg key, as `{}` is",
                fields[*at].name
            )));
        }
        let schema = Schema {
            schema_id: 0,
            identifier_field_ids: table.key.iter().map(|at| fields[*at].id).collect(),
            fields,
        };
        let columns = table.partition.iter().map(|at| table.columns[*at].name.as_str());
        let list = options.get(&PARTITIONING)?.unwrap_or_default();
        let spec = Spec::parse(&schema, columns, &list).map_err(|why| options.error(&PARTITIONING, why))?;
        Ok(Self { schema, last_column_id: ids.last, spec, location: options.get(&LOCATION)? })
    }
}
