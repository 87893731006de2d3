//! Tables that are files: the options that reading and writing share.
//!
//! `source` reads a `listing` of files, each with a `reader` or a `parquet_reader`, and may `watch` for more.
//! Its `progress` says which it has read.
//! `sink` writes `parts`, some by way of a `draft`, which appear only when a checkpoint covers them. Both reach
//! files through a `store`, and know a table's `partitions` by the names of folders.

mod compression;
mod draft;
mod file;
mod listing;
mod parquet_reader;
mod partitions;
pub(crate) mod parts;
mod position;
mod progress;
mod reader;
mod sink;
mod source;
mod store;
pub(crate) mod success;
mod watch;

use std::path::Path;
use std::time::Duration;

use isobar_dataflow::{Error, Operator, Result, SinkPlan, SourcePlan, TableSpec};
use isobar_security::{Sandbox, secrets};
use isobar_types::units;
use serde::{Deserialize, Serialize};

use crate::format::parquet::{self, Parquet};
use crate::format::{self, Format};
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
    format: FileFormat,
    partitions: Partitions,
    /// How often to look for new files, if at all.
    watch: Option<Duration>,
    /// Whether text is written with gzip.
    zips: bool,
    /// A file that is being written ends at this size, or at the first checkpoint at which it has this age.
    file_bytes: u64,
    file_age: Duration,
    success: Option<SuccessFiles>,
}

#[derive(Serialize, Deserialize)]
enum FileFormat {
    Text(Box<Format>),
    Parquet(Parquet),
}

impl FileFormat {
    fn name(&self) -> &'static str {
        if let Self::Text(format) = self { format.name() } else { parquet::NAME }
    }
}

pub fn plan_source(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let parameters = Parameters::plan(table, wanted, options)?;
    let verb = if parameters.watch.is_some() { "watch" } else { "read" };
    let description = format!("{verb} {} as {}", parameters.path, parameters.format.name());
    Ok(SourcePlan {
        operator: Operator::new(KIND, &parameters),
        identity: format!("the files at {}", parameters.path).into(),
        description,
        bounded: parameters.watch.is_none(),
        backlogged: parameters.watch.is_none(),
        exclusive: None,
    })
}

pub fn plan_sink(table: &TableSpec, options: &mut Options) -> Planned<SinkPlan> {
    let parameters = Parameters::plan(table, &Vec::from_iter(0..table.columns.len()), options)?;
    let (path, format) = (&parameters.path, parameters.format.name());
    let text = if let FileFormat::Text(format) = &parameters.format { Some(&**format) } else { None };
    if let Some(column) = table.metadata.keys().next().map(|at| &table.columns[*at].name) {
        return Err(error("", format!("METADATA cannot be written to files; declare `{column}` VIRTUAL")));
    }
    if text.and_then(Format::foreign_encoding).is_some() {
        return Err(error(
            &format!("{format}.encoding"),
            "files are written in UTF-8; remove this option".into(),
        ));
    }
    Ok(SinkPlan {
        identity: Some(format!("the parts in {path}")),
        append_only: !text.is_some_and(Format::takes_changes),
        waits: Sandbox::is_in_bucket(path.as_ref()),
        ..SinkPlan::stateless(Operator::new(KIND, &parameters), &format!("write {format} files in {path}"))
    })
}

impl Parameters {
    fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<Self> {
        let path = options.required("path")?;
        let path = path.strip_prefix("file://").or_else(|| path.strip_prefix("file:")).unwrap_or(path);
        let path = &path
            .strip_prefix("s3a://")
            .or(path.strip_prefix("s3p://"))
            .map_or(path.into(), |it| format!("s3://{it}"));
        match path.split_once("://") {
            Some(("s3", key)) if key.split('/').any(|name| name == "..") || key.contains("//") => {
                return Err(error("path", "a path in a bucket cannot have '..' or '//' in it".into()));
            }
            Some(("s3", _)) | None => {}
            Some((scheme, _)) => {
                return Err(error(
                    "path",
                    format!("a path on {scheme}:// is not supported; give a local path or one on s3://"),
                ));
            }
        }
        admit(options.sandbox, Path::new(path)).map_err(|refusal| error("path", refusal.to_string()))?;
        let (partitions, stored, wanted) = Partitions::plan(table, wanted, options)?;
        let file_age = options.duration("sink.rolling-policy.rollover-interval")?.unwrap_or_default();
        // Ages are looked at whenever a file could be committed, so this changes nothing.
        options.duration("sink.rolling-policy.check-interval")?;
        let format = match format::name(&[parquet::NAME], options)? {
            parquet::NAME => FileFormat::Parquet(Parquet::plan(&stored, &wanted, options)?),
            name => FileFormat::Text(Format::plan(name, &stored, &wanted, options)?.into()),
        };
        let zips = matches!(format, FileFormat::Text(_))
            && options.choice("sink.compression", &[("gzip", true), ("none", false)])? == Some(true);
        let size = options.read("sink.rolling-policy.file-size", "a size such as '128 mb'", |it| {
            units::parse_bytes(it).ok()
        });
        let file_bytes = size?.unwrap_or(DEFAULT_FILE_BYTES);
        Ok(Self {
            path: path.to_owned(),
            format,
            watch: options.duration("source.monitor-interval")?.map(|it| it.max(Duration::from_millis(10))),
            zips,
            partitions,
            file_bytes,
            file_age,
            success: SuccessFiles::plan(table, options)?,
        })
    }

    fn extension(&self) -> String {
        format!(
            "{}{}",
            self.format.name().trim_start_matches("debezium-"),
            if self.zips { ".gz" } else { "" }
        )
    }

    /// The path with its secrets in place, if the job may touch it.
    fn real_path(&self, sandbox: Option<&Sandbox>) -> Result<String> {
        let path = secrets::reveal(&self.path)?;
        admit(sandbox, Path::new(&path)).map(|()| path)
    }
}

fn admit(sandbox: Option<&Sandbox>, path: &Path) -> Result<()> {
    sandbox.map_or(Ok(()), |sandbox| sandbox.admit(path).map_err(Error::from))
}
