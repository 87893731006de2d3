//! A spout that reads a file, a folder or the files that a glob matches. Each file is one split, and
//! they are read in the order of their names.

use std::path::{Path, PathBuf};

use isobar_dataflow::{Bookmark, Decode, Error, Preview, Reading, Result, Sandbox, Spout, Wake};

use super::reader::{Place, Reader, name_of, text_of};
use super::{Parameters, admit, listing};
use crate::format::Cutter;
use crate::pipe::Pipe;

const PREVIEW_BYTES: usize = 2 << 10;

pub struct Files {
    table: Parameters,
    paths: Vec<PathBuf>,
    split: usize,
    current: Option<Box<dyn Spout>>,
}

impl Files {
    pub fn open(table: Parameters, sandbox: Option<&Sandbox>) -> Result<Self> {
        let paths = listing::files_at(&table.real_path(sandbox)?)?;
        paths.iter().try_for_each(|path| admit(sandbox, path))?;
        Ok(Self { table, paths, split: 0, current: None })
    }

    fn open_split(&self, path: &Path) -> Result<Box<dyn Spout>> {
        if path.is_file() {
            return Ok(Box::new(Reader::open(path, &self.table.format, Some(self.split))?));
        }
        let cutter = Cutter::new(&self.table.format, name_of(path), Some(self.split));
        let (path, format) = (path.to_owned(), self.table.format.clone());
        Ok(Box::new(Pipe::new(cutter, Box::new(move || text_of(&path, &format, 0)))))
    }

    fn with_partitions(&self, path: &Path, decode: Decode) -> Result<Decode> {
        let fill = self.table.partitions.filler(path)?;
        Ok(Box::new(|| {
            let mut chunk = decode()?;
            fill(&mut chunk.batch);
            Ok(chunk)
        }))
    }
}

impl Spout for Files {
    fn read(&mut self, rows: usize, wake: &Wake) -> Result<Reading> {
        while let Some(path) = self.paths.get(self.split) {
            let mut current = self.current.take().map_or_else(|| self.open_split(path), Ok)?;
            let reading = match current.read(rows, wake)? {
                Reading::Ended => {
                    self.split += 1;
                    continue;
                }
                Reading::Chunk(decode) => Reading::Chunk(self.with_partitions(path, decode)?),
                Reading::Waiting => Reading::Waiting,
            };
            self.current = Some(current);
            return Ok(reading);
        }
        Ok(Reading::Ended)
    }

    fn seek(&mut self, bookmark: &Bookmark) -> Result<()> {
        let place: Place = bookmark.read()?;
        let gone = || Error::Final(format!("the job was reading {}, which is gone; put it back", place.file));
        self.split = self.paths.iter().position(|path| name_of(path) == place.file).ok_or_else(gone)?;
        let mut reader = Reader::open(&self.paths[self.split], &self.table.format, Some(self.split))?;
        reader.go_to(&place, &self.paths[self.split], &self.table.format)?;
        self.current = Some(Box::new(reader));
        Ok(())
    }

    /// A fault is left for the real reading to report.
    fn preview(&self) -> Vec<Preview> {
        let start = |path: &Path| match Reader::open(path, &self.table.format, None)?.next(PREVIEW_BYTES)? {
            Reading::Chunk(decode) => self.with_partitions(path, decode).map(Preview::Start),
            Reading::Ended | Reading::Waiting => Ok(Preview::Empty),
        };
        let preview =
            |path: &PathBuf| path.is_file().then(|| start(path).ok()).flatten().unwrap_or(Preview::Unknown);
        self.paths.iter().skip(1).map(preview).collect()
    }
}
