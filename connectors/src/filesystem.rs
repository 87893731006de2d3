//! Tables that are files: the options that reading and writing share.
//!
//! `source` reads a `listing` of files, each with a `reader`. `sink` writes `parts`, which appear only
//! when a checkpoint covers them. Both know a table's `partitions` by the names of folders.

mod listing;
mod partitions;
mod parts;
mod reader;
mod sink;
mod source;
mod success;

use std::path::Path;
use std::time::Duration;

use isobar_dataflow::{Error, Operator, Result, Sandbox, SinkPlan, SourcePlan, TableSpec, secrets, units};
use serde::{Deserialize, Serialize};

use crate::format::Format;
use crate::options::error;
use crate::{Options, Planned};
use partitions::Partitions;
pub use sink::FileSink;
pub use source::Files;
use success::SuccessFiles;

pub const KIND: &str = "filesystem";
const DEFAULT_FILE_BYTES: u64 = 128 << 20;

#[derive(Serialize, Deserialize)]
pub struct Parameters {
    path: String,
    /// Of the columns that are not partitions.
    format: Format,
    partitions: Partitions,
    /// A file that is being written ends at this size, or at the first checkpoint at which it has this age.
    file_bytes: u64,
    file_age: Duration,
    success: Option<SuccessFiles>,
}

pub fn plan_source(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let parameters = Parameters::plan(table, wanted, options)?;
    let description = format!("read {} as {}", parameters.path, parameters.format.name());
    Ok(SourcePlan {
        operator: Operator::new(KIND, &parameters),
        identity: format!("the files at {}", parameters.path),
        description,
        bounded: true,
        backlogged: true,
        exclusive: None,
    })
}

pub fn plan_sink(table: &TableSpec, options: &mut Options) -> Planned<SinkPlan> {
    let parameters = Parameters::plan(table, &Vec::from_iter(0..table.columns.len()), options)?;
    let (path, format) = (&parameters.path, parameters.format.name());
    if parameters.format.foreign_encoding().is_some() {
        return Err(error(
            &format!("{format}.encoding"),
            "files are written in UTF-8; remove this option".into(),
        ));
    }
    Ok(SinkPlan {
        identity: Some(format!("the parts in {path}")),
        append_only: true,
        ..SinkPlan::stateless(Operator::new(KIND, &parameters), &format!("write {format} files in {path}"))
    })
}

impl Parameters {
    fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<Self> {
        let path = options.required("path")?;
        let path = path.strip_prefix("file://").or_else(|| path.strip_prefix("file:")).unwrap_or(path);
        if let Some((scheme, _)) = path.split_once("://") {
            return Err(error("path", format!("a path on {scheme}:// is not supported; give a local path")));
        }
        admit(options.sandbox, Path::new(path)).map_err(|refusal| error("path", refusal.to_string()))?;
        let (partitions, stored, wanted) = Partitions::plan(table, wanted, options)?;
        let mut duration =
            |key| options.read(key, "a duration such as '15 min'", |it| units::parse_duration(it).ok());
        let file_age = duration("sink.rolling-policy.rollover-interval")?.unwrap_or_default();
        // Ages are looked at whenever a file could be committed, so this changes nothing.
        duration("sink.rolling-policy.check-interval")?;
        let size = options.read("sink.rolling-policy.file-size", "a size such as '128 mb'", |it| {
            units::parse_bytes(it).ok()
        });
        let file_bytes = size?.unwrap_or(DEFAULT_FILE_BYTES);
        Ok(Self {
            path: path.to_owned(),
            format: Format::plan(&stored, &wanted, options)?,
            partitions,
            file_bytes,
            file_age,
            success: SuccessFiles::plan(table, options)?,
        })
    }

    /// The path with its secrets in place, if the job may touch it.
    fn real_path(&self, sandbox: Option<&Sandbox>) -> Result<String> {
        let path = secrets::reveal(&self.path).map_err(Error::Final)?;
        admit(sandbox, Path::new(&path)).map(|()| path)
    }
}

fn admit(sandbox: Option<&Sandbox>, path: &Path) -> Result<()> {
    sandbox.map_or(Ok(()), |sandbox| sandbox.admit(path).map_err(Error::Final))
}
