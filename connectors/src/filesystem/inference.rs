//! The columns of a table that declares none, from its first file and the folders that this is in.

use std::io::Read;
use std::path::Path;

use isobar_dataflow::{InferredColumns, Result, TableSpec};
use isobar_security::{Sandbox, secrets};
use isobar_types::{Field, Type};

use super::file::FileEntry;
use super::store::Store;
use super::{admit, avro_reader, listing, options, parquet_reader, plan_path, text_reader};
use crate::format::{self, FileFormat, inference};
use crate::{Options, Planned};

/// Types are chosen by this much of a text file's start.
const SAMPLE_BYTES: u64 = 1 << 20;

pub fn columns(table: &TableSpec, options: &mut Options) -> Planned<InferredColumns> {
    let path = plan_path(options)?;
    let placeholder = TableSpec { columns: vec![Field::new("line", Type::String)], ..table.clone() };
    let format = format::plan_files(&placeholder, &[0], options)?;
    infer(&path, &format, options.sandbox).map_err(|why| {
        options.error(&options::PATH, format!("the table lists no columns, and {}", why.masked()))
    })
}

fn infer(path: &str, format: &FileFormat, sandbox: Option<&Sandbox>) -> Result<InferredColumns> {
    let real_path = secrets::reveal(path)?;
    admit(sandbox, Path::new(&real_path))?;
    let files = listing::files_at(&real_path, &Store::of(&real_path)?)?.unwrap_or_default();
    let Some(first) = files.iter().find(|file| file.size > 0 && !file.is_pipe()) else {
        return Err(format!(
            "there is no file at '{path}' with anything in it; list them, or write CREATE TABLE … AS"
        )
        .into());
    };
    admit(sandbox, &first.path)?;
    let file = first.open().map_err(|error| first.cannot_read(&error))?;
    let mut columns = match format {
        FileFormat::Parquet(_) => parquet_reader::columns_of(&file)?,
        FileFormat::Avro(_) => avro_reader::columns_of(&file)?,
        FileFormat::Text(format) => {
            let mut sample = Vec::new();
            text_reader::text_of(file.stream(0), &first.path, format)
                .and_then(|text| text.take(SAMPLE_BYTES).read_to_end(&mut sample))
                .map_err(|error| first.cannot_read(&error))?;
            let is_whole = (sample.len() as u64) < SAMPLE_BYTES;
            inference::columns(format, &first.name(), sample, is_whole)?
        }
    };
    let mut partition = partition_names(first, Path::new(&real_path));
    partition.retain(|name| columns.iter().all(|column| column.name != *name));
    columns.extend(partition.iter().map(|name| Field::new(name, Type::String)));
    Ok(InferredColumns { columns, partition })
}

/// Of the folders such as `day=2024-03-05` between the table's and the file.
fn partition_names(file: &FileEntry, root: &Path) -> Vec<String> {
    let folders = file.path.strip_prefix(root).ok().and_then(Path::parent).into_iter().flatten();
    folders.filter_map(|folder| Some(folder.to_str()?.split_once('=')?.0.to_owned())).collect()
}
