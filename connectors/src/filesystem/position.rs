//! The stored position of a source of files, by version. It is JSON.

use std::collections::BTreeSet;

use isobar_dataflow::{Bookmark, Error, Result};
use serde::{Deserialize, Serialize};

use super::ranges::ByteRange;

/// What one task remembers of the files that are not being read.
#[derive(Default, Serialize, Deserialize)]
pub struct FinishedFiles {
    /// Of two records with one number, the later counts.
    pub files: Vec<FileRecord>,
    pub ranges: Vec<RangeRecord>,
    /// The names of those that it has listed and not finished, unless the folder is watched.
    pub listed: Vec<String>,
}

/// A range of a file that has been read.
#[derive(Clone, Serialize, Deserialize)]
pub struct RangeRecord {
    pub name: String,
    pub id: u64,
    pub size: u64,
    pub range: ByteRange,
    /// Where the text of the next range starts.
    pub end: Option<TextEnd>,
}

/// A file that has been read up to its end.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileRecord {
    pub number: u64,
    pub name: String,
    /// These three are as in a [`FileEntry`](super::file::FileEntry), and the fingerprint is of those bytes.
    pub id: u64,
    pub size: u64,
    pub modified: i64,
    pub fingerprint: u64,
    /// Where its text would go on, if that is known.
    pub end: Option<TextEnd>,
    /// Since when it has had an unfinished last line, which has not been read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished_since: Option<i64>,
    /// Since when it has not been where it was, or has been empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone_since: Option<i64>,
}

/// Where the text of a file that has been read ended.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TextEnd {
    pub offset: u64,
    pub line: usize,
    /// Whether a last line was read that had no line end.
    pub is_inside_line: bool,
    /// As in a [`ChunkStart`].
    #[serde(default)]
    pub has_header: Option<bool>,
}

/// A file that is being read.
#[derive(Clone, Serialize, Deserialize)]
pub struct CurrentFile {
    pub place: ChunkStart,
    pub id: u64,
    pub size: u64,
    /// The hash of its last few bytes, which tells a file that was cut short from one that was mended.
    pub ending: u64,
    /// The part of it that is being read.
    pub range: ByteRange,
    /// An offset that all of the chunk is before, as ranges count.
    pub reached: u64,
}

/// Where a chunk starts.
#[derive(Clone, Serialize, Deserialize)]
pub struct ChunkStart {
    pub file: String,
    /// In the text, once it is unzipped and in UTF-8. In a Parquet file it counts rows, and in an Avro file
    /// it is that of a block.
    pub offset: u64,
    pub line: usize,
    /// The length and hash of the first bytes there, which show whether it is still the same file.
    pub fingerprint: (usize, u64),
    /// Whether its text was taken to have a header. Version 1 does not say.
    #[serde(default)]
    pub has_header: Option<bool>,
}

impl ChunkStart {
    /// Refuses a file that has another fingerprint now. `unit` is "line" or "row".
    pub fn check(&self, fingerprint: (usize, u64), unit: &str) -> Result<()> {
        if fingerprint == self.fingerprint {
            return Ok(());
        }
        Err(Error::Final(format!(
            "{} has changed since the job read up to its {unit} {}; put the old file back, or start the job \
             afresh",
            self.file, self.line
        )))
    }
}

/// A place in the files, of any version.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Stored {
    Version2(CurrentFile),
    /// The files whose names come before this one's have been read.
    Version1(ChunkStart),
    /// So have those whose paths have these hashes.
    Version1Watched {
        done: BTreeSet<u64>,
        within: Option<Bookmark>,
    },
}
