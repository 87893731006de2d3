//! Tables that are files: the options that reading and writing share.
//!
//! `source` reads a `listing` of files, each `file` with a `text_reader` (after any `compression`), a
//! `parquet_reader` or an `avro_reader`, and may `watch` for more. Its `progress` says which it has read, and is stored as a
//! `position`. Its tasks agree on an `assignment` of the files, and may cut a large one into `ranges`.
//!
//! `sink` writes `parts`, some by way of a `buffered_file`, which appear only when a checkpoint covers them,
//! and may mark a partition's `success`.
//!
//! Both reach files through a `store`, and know a table's `partitions` by the names of folders.

mod assignment;
mod avro_reader;
mod buffered_file;
mod compaction;
mod compression;
mod file;
mod inference;
mod listing;
mod options;
mod overwrite;
mod parquet_reader;
mod partitions;
pub(crate) mod parts;
mod position;
mod progress;
mod ranges;
mod sink;
mod source;
pub(crate) mod store;
pub(crate) mod success;
mod text_reader;
mod watch;

use std::path::Path;
use std::time::Duration;

use isobar_dataflow::{
    ColumnFilter, Error, Operator, Registry, Result, SinkPlan, SourcePlan, Splitting, TableSpec,
};
use isobar_security::{Sandbox, secrets};
use serde::{Deserialize, Serialize};

use crate::format::{self, FileFormat, TextFormat};
use crate::{Connector, InferColumns, OptionSpec, Options, PlanSink, PlanSource, Planned, table_error};
use overwrite::Overwrite;
use partitions::Partitions;
use sink::FileSink;
use source::FileSource;
use store::Store;
use success::SuccessFiles;

const KIND: &str = "filesystem";
/// A watched folder is listed no more often than this, whatever its table says.
const MIN_MONITOR_INTERVAL: Duration = Duration::from_millis(10);

/// `filesystem`.
pub struct Filesystem;

impl Connector for Filesystem {
    fn name(&self) -> &'static str {
        KIND
    }

    fn options(&self) -> Vec<OptionSpec> {
        let format =
            format::options::FORMAT.spec("`csv`, `json`, `debezium-json`, `raw`, `avro` or `parquet`.");
        [vec![format], options::all()].concat()
    }

    fn register(&self, registry: &mut Registry, sandbox: Option<&Sandbox>) {
        let [sources, sinks] = std::array::from_fn(|_| sandbox.cloned());
        registry.add_spout(KIND, move |table| FileSource::open(table, sources.clone()));
        registry.add_bolt(KIND, move |table| FileSink::open(table, sinks.clone()));
    }

    fn source(&self) -> Option<PlanSource> {
        Some(plan_source)
    }

    fn sink(&self) -> Option<PlanSink> {
        Some(plan_sink)
    }

    fn inference(&self) -> Option<InferColumns> {
        Some(inference::columns)
    }
}

/// Of the source, and of the sink.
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
    /// Whether a folder's small files are merged before they are committed.
    #[serde(default)]
    compacts: bool,
    #[serde(default)]
    overwrite: Option<Overwrite>,
}

fn plan_source(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let parameters = Parameters::plan(table, wanted, options)?;
    let verb = if parameters.watch.is_some() { "watch" } else { "read" };
    let mut description = format!("{verb} {} as {}", parameters.path, parameters.format.name());
    let of_row_groups =
        if let FileFormat::Parquet(format) = &parameters.format { &format.filters[..] } else { &[] };
    for (parts, filters) in
        [("partitions", &parameters.partitions.filters[..]), ("row groups", of_row_groups)]
    {
        description
            .extend(ColumnFilter::describe(filters).map(|names| format!(", skipping {parts} by {names}")));
    }
    Ok(SourcePlan {
        operator: Operator::new(KIND, &parameters),
        identity: format!("the files at {}", parameters.path).into(),
        description,
        bounded: parameters.watch.is_none(),
        backlogged: parameters.watch.is_none(),
        exclusive: None,
        splitting: Splitting::Ordered,
    })
}

fn plan_sink(table: &TableSpec, options: &mut Options) -> Planned<SinkPlan> {
    let parameters = Parameters::plan(table, &Vec::from_iter(0..table.columns.len()), options)?;
    let path = &parameters.path;
    let format = parameters.format.name();
    let text = if let FileFormat::Text(format) = &parameters.format { Some(&**format) } else { None };
    if let Some(column) = table.metadata.keys().next().map(|at| &table.columns[*at].name) {
        return Err(table_error(format!("METADATA cannot be written to files; declare `{column}` VIRTUAL")));
    }
    if text.and_then(TextFormat::foreign_encoding).is_some() {
        let why = "files are written in UTF-8; remove this option";
        return Err(options.naming(format, |options| options.error(&format::options::ENCODING, why)));
    }
    if let FileFormat::Avro(files) = &parameters.format {
        files.records.check_writing().map_err(table_error)?;
    }
    let plan = SinkPlan {
        identity: Some(
            parameters
                .overwrite
                .as_ref()
                .map_or(format!("the parts in {path}"), |overwrite| overwrite.identity(path)),
        ),
        append_only: !text.is_some_and(TextFormat::takes_changes),
        overwrites: table.overwrites,
        waits: Sandbox::is_in_bucket(path.as_ref()),
        ..SinkPlan::stateless(Operator::new(KIND, &parameters), &format!("write {format} files in {path}"))
    };
    // A changelog is read back in the order of its files. A partition is marked only once it has been replaced.
    let needs_one_writer = table.updating || (table.overwrites && parameters.success.is_some());
    Ok(match parameters.compacts {
        _ if needs_one_writer => plan,
        // Each folder has one writer, which then has all its small files.
        true if table.partition.is_empty() => plan,
        true => SinkPlan { shows_order: false, ..plan.spread(table.partition.clone()) },
        false => plan.spread(Vec::new()),
    })
}

impl Parameters {
    fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<Self> {
        let path = plan_path(options)?;
        let (partitions, stored, wanted) = Partitions::plan(table, wanted, options)?;
        // Ages are looked at whenever a file could be committed, so this changes nothing.
        options.get(&options::CHECK_INTERVAL)?;
        let format = format::plan_files(&stored, &wanted, options)?;
        let zips = format.is_text() && options.value(&options::ZIPS)?;
        let compacts = options.value(&options::COMPACTS)?;
        let compacted_bytes = options.get(&options::COMPACTED_SIZE)?.filter(|_| compacts);
        Ok(Self {
            path,
            compacts,
            overwrite: Overwrite::plan(table, &partitions),
            format,
            watch: options
                .get(&options::MONITOR_INTERVAL)?
                .map(|interval| interval.max(MIN_MONITOR_INTERVAL)),
            zips,
            partitions,
            file_bytes: compacted_bytes.unwrap_or(options.value(&options::FILE_SIZE)?),
            file_age: options.value(&options::FILE_AGE)?,
            success: SuccessFiles::plan(table, options)?,
        })
    }

    /// Of the files that a sink writes, without the first dot.
    fn extension(&self) -> String {
        format!(
            "{}{}{}",
            self.format.name().trim_start_matches("debezium-"),
            if self.zips { ".gz" } else { "" },
            if self.overwrite.is_some() { overwrite::STAGED } else { "" }
        )
    }

    /// Whether a file is made in memory, since it could not be added to once it is written.
    fn is_buffered(&self, store: &Store) -> bool {
        !self.format.is_text() || matches!(store, Store::Bucket(_)) || self.zips
    }

    /// The path with its secrets in place, if the job may touch it.
    fn real_path(&self, sandbox: Option<&Sandbox>) -> Result<String> {
        let path = secrets::reveal(&self.path)?;
        admit(sandbox, Path::new(&path)).map(|()| path)
    }
}

/// The table's `path`, as one on a disk or one that starts with `s3://`.
fn plan_path(options: &mut Options) -> Planned<String> {
    let given = options.value(&options::PATH)?;
    let path = given.strip_prefix("file://").or_else(|| given.strip_prefix("file:")).unwrap_or(&given);
    let path = match path.strip_prefix("s3a://").or(path.strip_prefix("s3p://")) {
        Some(key) => format!("s3://{key}"),
        None => path.to_owned(),
    };
    match path.split_once("://") {
        Some(("s3", key)) if key.split('/').any(|name| name == "..") || key.contains("//") => {
            return Err(options.error(&options::PATH, "a path in a bucket cannot have '..' or '//' in it"));
        }
        Some(("s3", _)) | None => {}
        Some((scheme, _)) => {
            let message =
                format!("a path on {scheme}:// is not supported; give a local path or one on s3://");
            return Err(options.error(&options::PATH, message));
        }
    }
    admit(options.sandbox, Path::new(&path)).map_err(|refusal| options.error(&options::PATH, refusal))?;
    Ok(path)
}

/// Refuses a path outside the sandbox, if there is one.
fn admit(sandbox: Option<&Sandbox>, path: &Path) -> Result<()> {
    sandbox.map_or(Ok(()), |sandbox| sandbox.admit(path).map_err(Error::from))
}
