//! `PARTITIONED BY`: columns whose values are in the names of folders, as in `origin=JFK/`, and not in the
//! files.

use std::collections::BTreeMap;

use isobar_dataflow::{Batch, Chunk, ColumnFilter, Keys, Result, TableSpec};
use isobar_types::{Field, Layout, Type, Value, column, text};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::file::{FileEntry, hash};
use super::options::DEFAULT_PARTITION;
use crate::{Options, Planned, table_error};

/// What Hive and Flink escape in a folder's name.
const ESCAPED: &AsciiSet = &{
    let mut set = CONTROLS.add(b'/');
    let mut rest = b"\"#%'*:=?\\{}[]^".as_slice();
    while let [first, others @ ..] = rest {
        set = set.add(*first);
        rest = others;
    }
    set
};

/// What Flink, and what Hive and Spark, call the partition of NULL.
const DEFAULT_NAME: &str = "__DEFAULT_PARTITION__";
const HIVE_DEFAULT_NAME: &str = "__HIVE_DEFAULT_PARTITION__";
/// The longest name that a disk gives a folder. A longer one ends in this mark and a hash, and its folder has
/// this file with the whole of it.
const MAX_NAME_BYTES: usize = 255;
const SHORTENED: &str = "^";
const WHOLE_NAME: &str = "_partition";

/// A table's partition columns, which may be none.
#[derive(Clone, Serialize, Deserialize)]
pub struct Partitions {
    /// Each wanted one, outermost first, with its place in a batch.
    columns: Vec<(Field, usize)>,
    /// Stands for NULL and for empty text.
    default_name: String,
    /// For a source: a file is skipped if its folders fail one of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<ColumnFilter>,
}

impl Partitions {
    /// Also gives the table as its files hold it, and which of those columns are wanted.
    pub fn plan(
        table: &TableSpec,
        wanted: &[usize],
        options: &mut Options,
    ) -> Planned<(Self, TableSpec, Vec<usize>)> {
        let stored: Vec<_> = (0..table.columns.len()).filter(|at| !table.partition.contains(at)).collect();
        if stored.is_empty()
            || table.partition.iter().any(|at| table.columns[*at].kind.layout() == Layout::Nested)
        {
            let message = "PARTITIONED BY must leave a column for the files, and name no row, array or map";
            return Err(table_error(message));
        }
        let placed =
            |at: &usize| Some((table.columns[*at].clone(), wanted.iter().position(|column| column == at)?));
        let is_on_partition =
            |filter: &&ColumnFilter| table.partition.iter().any(|at| table.columns[*at] == filter.column);
        let partitions = Self {
            filters: table.filters.iter().filter(is_on_partition).cloned().collect(),
            columns: table.partition.iter().filter_map(placed).collect(),
            default_name: options.value(&DEFAULT_PARTITION)?,
        };

        let wanted = wanted.iter().filter_map(|at| stored.binary_search(at).ok()).collect();
        Ok((partitions, table.select(&stored), wanted))
    }

    /// Whether the column at this place in a batch is one of them.
    pub fn has_place(&self, place: usize) -> bool {
        self.columns.iter().any(|(_, at)| *at == place)
    }

    /// The rows that belong in each folder below the table's, in their order. Its names are not
    /// [shortened](shorten).
    pub fn folders(&self, batch: &Batch) -> BTreeMap<String, Vec<u32>> {
        let keys = Keys::encode(self.columns.iter().map(|(_, place)| &batch.columns[*place]), batch.rows);
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for (_, rows) in keys.rows_by_key().iter() {
            folders.entry(self.folder_of(batch, rows[0] as usize)).or_default().extend(rows);
        }
        // NULL and empty text share a folder.
        for rows in folders.values_mut() {
            rows.sort_unstable();
        }
        folders
    }

    fn folder_of(&self, batch: &Batch, row: usize) -> String {
        let mut folder = String::new();
        for (Field { name, kind }, place) in &self.columns {
            let value = Value::at(&batch.columns[*place], row);
            let mut spelt = String::new();
            if !value.is_null() {
                text::write_result(kind, &value, &mut spelt);
            }
            let spelt = if spelt.is_empty() { &self.default_name } else { &spelt };
            folder += &format!("{}={}/", escape(name), escape(spelt));
        }
        folder
    }

    /// Whether the file's folders show that none of its rows is of any use.
    pub fn rule_out(&self, file: &FileEntry) -> bool {
        self.filters.iter().any(|filter| {
            let Field { name, kind } = &filter.column;
            self.value_in(file, &format!("{}=", escape(name)), kind)
                .is_some_and(|value| !filter.passes(&value))
        })
    }

    /// What adds the values in a file's path to the rows read from it.
    pub fn filler(&self, file: &FileEntry) -> Result<impl FnOnce(Chunk) -> Chunk + Send + use<>> {
        let mut values = Vec::new();
        for (Field { name, kind }, place) in &self.columns {
            let prefix = format!("{}=", escape(name));
            let value = self.value_in(file, &prefix, kind).ok_or_else(|| {
                format!("{} is in no folder named {prefix} and a {kind}; move it into one", file.name())
            })?;
            values.push((*place, kind.clone(), value));
        }
        values.sort_by_key(|(place, ..)| *place);
        Ok(move |mut chunk: Chunk| {
            for (place, kind, value) in values {
                chunk.batch.columns.insert(place, column::repeat(&kind, &value, chunk.batch.rows));
            }
            chunk
        })
    }

    /// The value in the innermost of the file's folders whose name starts with `prefix`.
    fn value_in(&self, file: &FileEntry, prefix: &str, kind: &Type) -> Option<Value<'static>> {
        let mut folders =
            file.path.ancestors().skip(1).filter_map(|folder| Some((folder, folder.file_name()?.to_str()?)));
        let (folder, name) = folders.find(|(_, name)| name.starts_with(prefix))?;
        let whole = name
            .contains(SHORTENED)
            .then(|| String::from_utf8(file.read_beside(&folder.join(WHOLE_NAME))?).ok());
        let name = whole.flatten().unwrap_or(name.into());
        let spelt = percent_decode_str(name.strip_prefix(prefix)?).decode_utf8_lossy();
        if spelt == self.default_name || (self.default_name == DEFAULT_NAME && spelt == HIVE_DEFAULT_NAME) {
            return Some(Value::Null);
        }
        text::parse(kind, &spelt).map(Value::into_owned).or_else(|| crate::format::times::read(kind, &spelt))
    }
}

/// The folder with names that a disk can have. Also gives the path and the contents of each file that must
/// tell a whole name.
pub fn shorten(folder: &str) -> (String, Vec<(String, &str)>) {
    let mut short = String::new();
    let mut whole_names = Vec::new();
    for name in folder.split_terminator('/') {
        if name.len() <= MAX_NAME_BYTES {
            short.extend([name, "/"]);
            continue;
        }
        let end = format!("{SHORTENED}{:016x}", hash(name.as_bytes()));
        short.extend([&name[..name.floor_char_boundary(MAX_NAME_BYTES - end.len())], &end, "/"]);
        whole_names.push((format!("{short}{WHOLE_NAME}"), name));
    }
    (short, whole_names)
}

fn escape(name: &str) -> String {
    let escape = |character: char| match character.is_ascii() || character.is_control() {
        true => utf8_percent_encode(character.encode_utf8(&mut [0; 4]), ESCAPED).to_string(),
        false => character.to_string(),
    };
    name.chars().map(escape).collect()
}
