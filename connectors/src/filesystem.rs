//! A spout that reads a file, a folder or the files that a glob matches. Each file is one split, and
//! they are read in the order of their names.

mod listing;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use isobar_dataflow::{Operator, Preview, Reading, Result, SourcePlan, Spout, TableSpec, Wake};
use serde::{Deserialize, Serialize};

use crate::format::{Cutter, Format, PIECE_BYTES};
use crate::options::error;
use crate::pipe::Pipe;
use crate::{Options, Planned};

pub const KIND: &str = "filesystem";
const PREVIEW_BYTES: usize = 2 << 10;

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
        exclusive: None,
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
    paths: Vec<PathBuf>,
    split: usize,
    current: Option<Box<dyn Spout>>,
}

impl Files {
    pub fn open(Parameters { path, format }: Parameters) -> Result<Self> {
        Ok(Self { format, paths: listing::files_at(&path)?, split: 0, current: None })
    }

    fn open_split(&self, path: &Path) -> Result<Box<dyn Spout>> {
        if path.is_file() {
            return Ok(Box::new(OneFile::open(path, &self.format, Some(self.split))?));
        }
        let cutter = Cutter::new(&self.format, path.display().to_string(), Some(self.split));
        let (path, format) = (path.to_owned(), self.format.clone());
        Ok(Box::new(Pipe::new(cutter, Box::new(move || text_of(&path, &format)))))
    }
}

impl Spout for Files {
    fn read(&mut self, rows: usize, wake: &Wake) -> Result<Reading> {
        while let Some(path) = self.paths.get(self.split) {
            let mut current = self.current.take().map_or_else(|| self.open_split(path), Ok)?;
            match current.read(rows, wake)? {
                Reading::Ended => self.split += 1,
                reading => {
                    self.current = Some(current);
                    return Ok(reading);
                }
            }
        }
        Ok(Reading::Ended)
    }

    /// A fault is left for the real reading to report.
    fn preview(&self) -> Vec<Preview> {
        let start = |path: &Path| OneFile::open(path, &self.format, None)?.next(PREVIEW_BYTES);
        let preview = |path: &PathBuf| match path.is_file().then(|| start(path)) {
            Some(Ok(Reading::Chunk(decode))) => Preview::Start(decode),
            Some(Ok(Reading::Ended)) => Preview::Empty,
            _ => Preview::Unknown,
        };
        self.paths.iter().skip(1).map(preview).collect()
    }
}

fn text_of(path: &Path, format: &Format) -> io::Result<Box<dyn Read + Send>> {
    let file = File::open(path)?;
    let zipped =
        path.extension().is_some_and(|it| it.eq_ignore_ascii_case("gz") || it.eq_ignore_ascii_case("gzip"));
    Ok(format.transcode(if zipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) }))
}

struct OneFile {
    text: Box<dyn Read + Send>,
    cutter: Cutter,
    ended: bool,
}

impl OneFile {
    fn open(path: &Path, format: &Format, split: Option<usize>) -> Result<Self> {
        let name = path.display().to_string();
        let text = text_of(path, format).map_err(|error| format!("cannot open {name}: {error}"))?;
        Ok(Self { text, cutter: Cutter::new(format, name, split), ended: false })
    }

    /// Reads `bytes` at a time until it has whole records.
    fn next(&mut self, mut bytes: usize) -> Result<Reading> {
        while !self.ended {
            self.cutter.buffer.reserve(bytes);
            let read = (&mut self.text).take(bytes as u64).read_to_end(&mut self.cutter.buffer);
            self.ended = read.map_err(|error| self.cutter.read_failed(&error))? < bytes;
            if let Some(decode) = self.cutter.cut(self.ended)? {
                return Ok(Reading::Chunk(decode));
            }
            bytes = PIECE_BYTES;
        }
        Ok(Reading::Ended)
    }
}

impl Spout for OneFile {
    fn read(&mut self, _: usize, _: &Wake) -> Result<Reading> {
        self.next(PIECE_BYTES)
    }
}
