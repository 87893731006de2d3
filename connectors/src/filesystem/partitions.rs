//! `PARTITIONED BY`: columns whose values are in the names of folders, as in `origin=JFK/`, and not in the files.

use std::collections::BTreeMap;
use std::path::Path;

use isobar_dataflow::{Batch, Field, Keys, Layout, Result, TableSpec, Value, column, text};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::options::error;
use crate::{Options, Planned};

/// What Hive and Flink escape in a folder's name.
const ESCAPED: &AsciiSet = &{
    let (mut set, mut rest) = (CONTROLS.add(b'/'), b"\"#%'*:=?\\{}[]^".as_slice());
    while let [first, others @ ..] = rest {
        (set, rest) = (set.add(*first), others);
    }
    set
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Partitions {
    /// Each wanted one, outermost first, with its place in a batch.
    columns: Vec<(Field, usize)>,
    /// Stands for NULL and for empty text.
    default_name: String,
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
            return Err(error("", message.into()));
        }
        let placed = |at: &usize| Some((table.columns[*at].clone(), wanted.iter().position(|it| it == at)?));
        let partitions = Self {
            columns: table.partition.iter().filter_map(placed).collect(),
            default_name: options
                .text("partition.default-name")
                .unwrap_or("__DEFAULT_PARTITION__")
                .to_owned(),
        };

        let wanted = wanted.iter().filter_map(|at| stored.binary_search(at).ok()).collect();
        Ok((partitions, table.select(&stored), wanted))
    }

    pub fn has_place(&self, place: usize) -> bool {
        self.columns.iter().any(|(_, at)| *at == place)
    }

    /// The rows that belong in each folder below the table's, in their order.
    pub fn folders(&self, batch: &Batch) -> BTreeMap<String, Vec<u32>> {
        let keys = Keys::encode(self.columns.iter().map(|(_, place)| &batch.columns[*place]), batch.rows);
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for (_, rows) in keys.rows_by_key().iter() {
            folders.entry(self.folder_of(batch, rows[0] as usize)).or_default().extend(rows);
        }
        // NULL and empty text share a folder.
        folders.values_mut().for_each(|rows| rows.sort_unstable());
        folders
    }

    fn folder_of(&self, batch: &Batch, row: usize) -> String {
        let mut folder = String::new();
        for (Field { name, kind }, place) in &self.columns {
            let (value, mut spelt) = (Value::at(&batch.columns[*place], row), String::new());
            if !value.is_null() {
                text::write_result(kind, &value, &mut spelt);
            }
            let spelt = if spelt.is_empty() { &self.default_name } else { &spelt };
            folder += &format!("{}={}/", escape(name), escape(spelt));
        }
        folder
    }

    /// What adds the values in a file's path to the rows read from it.
    pub fn filler(&self, file: &Path) -> Result<impl FnOnce(&mut Batch) + Send + use<>> {
        let mut values = Vec::new();
        for (Field { name, kind }, place) in &self.columns {
            let prefix = format!("{}=", escape(name));
            let mut folders =
                file.iter().rev().skip(1).filter_map(|folder| folder.to_str()?.strip_prefix(&prefix));
            let value =
                folders.next().and_then(|spelt| match percent_decode_str(spelt).decode_utf8_lossy() {
                    spelt if spelt == self.default_name => Some(Value::Null),
                    spelt => text::parse(kind, &spelt).map(Value::into_owned),
                });
            let astray = || {
                format!("{} is in no folder named {prefix} and a {kind}; move it into one", file.display())
            };
            values.push((*place, kind.clone(), value.ok_or_else(astray)?));
        }
        values.sort_by_key(|(place, ..)| *place);
        Ok(move |batch: &mut Batch| {
            for (place, kind, value) in values {
                batch.columns.insert(place, column::build(&kind, std::iter::repeat_n(value, batch.rows)));
            }
        })
    }
}

fn escape(name: &str) -> String {
    let escape = |it: char| match it.is_ascii() || it.is_control() {
        true => utf8_percent_encode(it.encode_utf8(&mut [0; 4]), ESCAPED).to_string(),
        false => it.to_string(),
    };
    name.chars().map(escape).collect()
}
