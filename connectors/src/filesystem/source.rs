//! A spout that reads a file, a folder or the files that a glob matches. Each file is one split, and
//! they are read in the order of their names.

use std::path::{Path, PathBuf};

use isobar_dataflow::{
    Batch, Bookmark, Chunk, Decode, Error, Preview, Reading, Result, Sandbox, Spout, Wake,
};

use super::parquet_reader::ParquetReader;
use super::reader::{Place, Reader, name_of, text_of};
use super::store::Store;
use super::watch::Watch;
use super::{FileFormat, Parameters, admit, listing};
use crate::format::Cutter;
use crate::pipe::Pipe;

const PREVIEW_BYTES: usize = 2 << 10;

pub struct Files {
    table: Parameters,
    sandbox: Option<Sandbox>,
    store: Store,
    /// By split.
    paths: Vec<PathBuf>,
    split: usize,
    current: Option<Box<dyn Spout>>,
    watch: Option<Watch>,
}

impl Files {
    pub fn open(table: Parameters, sandbox: Option<Sandbox>) -> Result<Self> {
        let (store, watch) = (Store::of(&table.real_path(sandbox.as_ref())?)?, table.watch.map(Watch::new));
        let mut files = Self { table, sandbox, store, paths: Vec::new(), split: 0, current: None, watch };
        let nothing = format!("there is no file at '{}'", files.table.path);
        match files.list()? {
            Some(paths) => files.paths = paths,
            None if files.watch.is_some() => tracing::warn!("So far, {nothing}."),
            None => {
                return Err(format!(
                    "{nothing}; check the table's 'path', which starts at the current directory"
                )
                .into());
            }
        }
        Ok(files)
    }

    fn list(&self) -> Result<Option<Vec<PathBuf>>> {
        let paths = listing::files_at(&self.table.real_path(self.sandbox.as_ref())?, &self.store)?;
        paths.iter().flatten().try_for_each(|path| admit(self.sandbox.as_ref(), path)).map(|()| paths)
    }

    fn open_split(&self, place: Option<&Place>) -> Result<Box<dyn Spout>> {
        let (store, path, split) = (&self.store, &self.paths[self.split], Some(self.split));
        let format = match &self.table.format {
            FileFormat::Parquet(format) => {
                return Ok(Box::new(ParquetReader::open(store, path, format, split, place)?));
            }
            FileFormat::Text(format) => format,
        };
        if store.is_file(path) {
            let mut reader = Reader::open(store, path, format, split)?;
            if let Some(place) = place {
                reader.go_to(place, store, path, format)?;
            }
            return Ok(Box::new(reader));
        }
        let (cutter, path, format) =
            (Cutter::new(format, name_of(path), split), path.clone(), format.clone());
        Ok(Box::new(Pipe::new(cutter, Box::new(move || text_of(&Store::Disk, &path, &format, 0)))))
    }

    /// Adds the values of its partitions to a file's rows, and what is done to its bookmark.
    fn complete(&self, path: &Path, decode: Decode) -> Result<Decode> {
        let (fill, mark) = (self.table.partitions.filler(path)?, self.watch.as_ref().map(Watch::marker));
        Ok(Box::new(|| {
            let mut chunk = decode()?;
            fill(&mut chunk.batch);
            if let Some(mark) = mark {
                chunk.start = Some(mark(chunk.start));
            }
            Ok(chunk)
        }))
    }

    /// Returns whether a file is left to read. Once none is, a watched folder is listed whenever that is due.
    fn look_again(&mut self, wake: &Wake) -> Result<bool> {
        while self.split == self.paths.len() && self.watch.as_mut().is_some_and(|watch| watch.is_due(wake)) {
            let files = self.list()?.unwrap_or_default();
            if let Some(watch) = &mut self.watch {
                self.paths.extend(watch.unread(files));
            }
        }
        Ok(self.split < self.paths.len())
    }
}

impl Spout for Files {
    fn read(&mut self, rows: usize, wake: &Wake) -> Result<Reading> {
        while self.look_again(wake)? {
            let (split, mut current) =
                (self.split, self.current.take().map_or_else(|| self.open_split(None), Ok)?);
            let reading = match current.read(rows, wake)? {
                Reading::Chunk(decode) => Reading::Chunk(self.complete(&self.paths[split], decode)?),
                Reading::Waiting => Reading::Waiting,
                Reading::Ended => {
                    self.split += 1;
                    let Some(watch) = &mut self.watch else { continue };
                    // From here on the file may be taken away.
                    watch.finish(&self.paths[split]);
                    let start = Some(watch.marker()(None));
                    return Ok(Reading::Chunk(Box::new(move || {
                        Ok(Chunk { start, split, ..Chunk::generated(Batch::default()) })
                    })));
                }
            };
            self.current = Some(current);
            return Ok(reading);
        }
        Ok(if self.watch.is_some() { Reading::Waiting } else { Reading::Ended })
    }

    fn seek(&mut self, bookmark: &Bookmark) -> Result<()> {
        let mut within = Some(bookmark.clone());
        if let Some(watch) = &mut self.watch {
            within = watch.seek(bookmark)?;
            self.paths = watch.unread(std::mem::take(&mut self.paths));
        }
        let Some(place) = within.map(|it| it.read::<Place>()).transpose()? else { return Ok(()) };
        let gone = || Error::Final(format!("the job was reading {}, which is gone; put it back", place.file));
        let at = self.paths.iter().position(|path| name_of(path) == place.file).ok_or_else(gone)?;
        match self.watch {
            Some(_) => self.paths[..=at].rotate_right(1),
            None => self.split = at,
        }
        self.current = Some(self.open_split(Some(&place))?);
        Ok(())
    }

    /// A fault is left for the real reading to report.
    fn preview(&self, first: usize) -> Vec<Preview> {
        let start = |path: &Path| {
            let reading = match &self.table.format {
                FileFormat::Text(format) => {
                    Reader::open(&self.store, path, format, None)?.next(PREVIEW_BYTES)?
                }
                FileFormat::Parquet(format) => {
                    ParquetReader::open(&self.store, path, format, None, None)?.next()?
                }
            };
            match reading {
                Reading::Chunk(decode) => self.complete(path, decode).map(Preview::Start),
                Reading::Ended | Reading::Waiting => Ok(Preview::Empty),
            }
        };
        let preview = |path: &PathBuf| {
            self.store.is_file(path).then(|| start(path).ok()).flatten().unwrap_or(Preview::Unknown)
        };
        self.paths.iter().skip(first).map(preview).collect()
    }
}
