//! A spout that reads a file, a folder or the files that a glob matches. Each file is one split, and
//! they are read in the order of their names.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use isobar_dataflow::{Operator, Reading, Result, SourcePlan, Spout, TableSpec, Wake};
use serde::{Deserialize, Serialize};

use crate::format::{Cutter, Format, PIECE_BYTES};
use crate::options::error;
use crate::{Options, Planned};

pub const KIND: &str = "filesystem";

pub fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let path = options.required("path")?;
    let path = path.strip_prefix("file://").or_else(|| path.strip_prefix("file:")).unwrap_or(path);
    if let Some((scheme, _)) = path.split_once("://") {
        return Err(error("path", format!("reading from {scheme}:// is not supported; give a local path")));
    }
    let format = Format::plan(table, wanted, options)?;
    Ok(SourcePlan {
        description: format!("read {path} as {}", format.name()),
        bounded: true,
        backlogged: true,
        skips_bad_rows: format.skips_bad_rows,
        operator: Operator::new(KIND, &Parameters { path: path.to_owned(), format }),
    })
}

#[derive(Serialize, Deserialize)]
pub struct Parameters {
    path: String,
    format: Format,
}

pub struct Files {
    format: Format,
    unread: VecDeque<PathBuf>,
    opened: usize,
    current: Option<(Box<dyn Read + Send>, Cutter)>,
}

impl Files {
    pub fn open(Parameters { path, format }: Parameters) -> Result<Self> {
        let mut roots = vec![PathBuf::from(&path)];
        if !roots[0].exists() {
            let matches = glob::glob(&path)
                .map_err(|error| format!("the path '{path}' is not a valid glob: {error}"))?;
            let matches =
                matches.collect::<std::result::Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
            roots = matches.into_iter().filter(|found| !is_hidden(found)).collect();
        }
        if roots.is_empty() {
            return Err(format!(
                "there is no file at '{path}'; check the table's 'path', which starts at the current directory"
            )
            .into());
        }
        let mut files = Vec::new();
        for root in roots {
            list(&root, &mut files).map_err(|error| format!("cannot list {}: {error}", root.display()))?;
        }
        files.sort();
        Ok(Self { format, unread: files.into(), opened: 0, current: None })
    }

    fn open_next(&mut self) -> Result<Option<(Box<dyn Read + Send>, Cutter)>> {
        let Some(path) = self.unread.pop_front() else { return Ok(None) };
        let file = File::open(&path).map_err(|error| format!("cannot open {}: {error}", path.display()))?;
        let bytes: Box<dyn Read + Send> = match path.extension().and_then(|extension| extension.to_str()) {
            Some("gz" | "gzip") => Box::new(MultiGzDecoder::new(file)),
            _ => Box::new(file),
        };
        self.opened += 1;
        let cutter =
            Cutter::new(&self.format, path.display().to_string(), self.opened, !self.unread.is_empty());
        Ok(Some((self.format.transcode(bytes), cutter)))
    }
}

/// As in Flink, these are other programs' notes and unfinished files.
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '_']))
}

/// Does not follow a link to a folder below `path`, since it could lead in a circle.
fn list(path: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if !path.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    for entry in fs::read_dir(path)? {
        let child = entry?.path();
        if !(is_hidden(&child) || (child.is_symlink() && child.is_dir())) {
            list(&child, files)?;
        }
    }
    Ok(())
}

impl Spout for Files {
    fn read(&mut self, _: usize, _: &Wake) -> Result<Reading> {
        loop {
            if self.current.is_none() {
                self.current = self.open_next()?;
            }
            let Some((bytes, cutter)) = &mut self.current else { return Ok(Reading::Ended) };
            cutter.buffer.reserve(PIECE_BYTES);
            let read = bytes.take(PIECE_BYTES as u64).read_to_end(&mut cutter.buffer);
            let at_end = read.map_err(|error| cutter.read_failed(&error))? < PIECE_BYTES;
            let decode = cutter.cut(at_end)?;
            if at_end {
                self.current = None;
            }
            if let Some(decode) = decode {
                return Ok(Reading::Chunk(decode));
            }
        }
    }
}
