//! Gives the Parquet library a file's bytes, with few requests if the file is in a bucket.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::filesystem::file::OpenFile;

/// Each column's pages are fetched this far ahead, and those of all columns no further than the second.
const AHEAD_BYTES: u64 = 8 << 20;
const ALL_AHEAD_BYTES: u64 = 32 << 20;

/// A file whose pages are read one by one, and fetched many at a time.
#[derive(Clone)]
pub struct Pages {
    file: OpenFile,
    /// The stretches of it that will be read, in order.
    chunks: Arc<[Range<u64>]>,
    /// How many bytes of a column are fetched at once.
    ahead: u64,
    /// Each with its offset, the latest last.
    fetched: Arc<Mutex<Vec<(u64, Bytes)>>>,
}

impl Pages {
    /// It fetches only what it is asked for, until it has a plan.
    pub fn new(file: OpenFile) -> Self {
        Self { file, chunks: Arc::default(), ahead: 0, fetched: Arc::default() }
    }

    /// Notes where the columns in the `mask` are.
    pub fn plan_fetches(&mut self, file: &ArrowReaderMetadata, mask: &ProjectionMask) {
        let is_wanted = |(leaf, _): &(usize, _)| mask.leaf_included(*leaf);
        let groups = file.metadata().row_groups().iter();
        let wanted = groups.flat_map(|group| group.columns().iter().enumerate().filter(is_wanted));
        let mut ranges = Vec::from_iter(wanted.filter_map(|(_, chunk)| {
            let start =
                u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
            Some(start..start.saturating_add(chunk.compressed_size().try_into().ok()?))
        }));
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let is_adjacent = next.start == last.end;
            if is_adjacent {
                last.end = next.end;
            }
            is_adjacent
        });
        let leaves =
            (0..file.parquet_schema().num_columns()).filter(|leaf| mask.leaf_included(*leaf)).count();
        self.ahead = AHEAD_BYTES.min(ALL_AHEAD_BYTES / leaves.max(1) as u64);
        self.chunks = ranges.into();
    }

    /// At least `length` bytes from `start` on.
    fn fetch(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let end = start.saturating_add(length);
        let mut fetched = self.fetched.lock();
        if let Some((at, bytes)) =
            fetched.iter().rfind(|(at, bytes)| *at <= start && end <= at + bytes.len() as u64)
        {
            return Ok(bytes.slice((start - at) as usize..));
        }
        let chunk = self.chunks.get(self.chunks.partition_point(|chunk| chunk.end <= start));
        let ahead = chunk.filter(|chunk| chunk.start <= start && self.file.entry.is_object());
        let far = ahead.map_or(end, |chunk| chunk.end.min(start + self.ahead).min(self.file.entry.size));
        let bytes = Bytes::from(self.file.read(start..end.max(far))?);
        if ahead.is_some() {
            fetched.push((start, bytes.clone()));
            while fetched.len() > 1
                && fetched.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>() > 2 * ALL_AHEAD_BYTES
            {
                fetched.remove(0);
            }
        }
        Ok(bytes)
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.file.entry.size
    }
}

impl ChunkReader for Pages {
    type T = io::BufReader<Box<dyn Read + Send>>;

    /// It is used for a page's header, which is short.
    fn get_read(&self, start: u64) -> std::result::Result<Self::T, ParquetError> {
        let first =
            if self.file.entry.is_object() && self.ahead > 0 { self.fetch(start, 1)? } else { Bytes::new() };
        let rest = self.file.stream(start + first.len() as u64);
        Ok(io::BufReader::new(Box::new(io::Cursor::new(first).chain(rest))))
    }

    fn get_bytes(&self, start: u64, length: usize) -> std::result::Result<Bytes, ParquetError> {
        Ok(self.fetch(start, length as u64)?.slice(..length))
    }
}
