//! Reads one file in pieces, and can go back to where any of them started.

use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use isobar_dataflow::{Error, Reading, Result, Spout, Wake, secrets};
use isobar_operator_state::Key;
use serde::{Deserialize, Serialize};

use super::store::Store;
use crate::format::{Cutter, Format, PIECE_BYTES};

const FINGERPRINT_BYTES: usize = 4 << 10;

#[derive(Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    /// In the text, once it is unzipped and in UTF-8. In a Parquet file, it counts rows.
    pub offset: u64,
    pub line: usize,
    /// The length and hash of the first bytes there, which show whether it is still the same file.
    pub fingerprint: (usize, u64),
}

impl Place {
    pub fn check(&self, fingerprint: (usize, u64), unit: &str) -> Result<()> {
        let Self { file, line, .. } = self;
        let advice = "put the old file back, or start the job afresh";
        let changed = || {
            Error::Final(format!("{file} has changed since the job read up to its {unit} {line}; {advice}"))
        };
        if fingerprint == self.fingerprint { Ok(()) } else { Err(changed()) }
    }
}

pub fn name_of(path: &Path) -> String {
    secrets::mask(&path.display().to_string())
}

/// The file's text from `offset` on.
pub fn text_of(store: &Store, path: &Path, format: &Format, offset: u64) -> io::Result<Box<dyn Read + Send>> {
    let zipped =
        path.extension().is_some_and(|it| it.eq_ignore_ascii_case("gz") || it.eq_ignore_ascii_case("gzip"));
    if offset > 0 && !zipped && format.foreign_encoding().is_none() {
        return store.open(path, offset);
    }
    let file = store.open(path, 0)?;
    let mut text = format.transcode(if zipped { Box::new(MultiGzDecoder::new(file)) } else { file });
    io::copy(&mut (&mut text).take(offset), &mut io::sink())?;
    Ok(text)
}

pub struct Reader {
    name: String,
    text: Box<dyn Read + Send>,
    cutter: Cutter,
    /// The offset of the end of the cutter's buffer.
    read: u64,
    ended: bool,
}

impl Reader {
    pub fn open(store: &Store, path: &Path, format: &Format, split: Option<usize>) -> Result<Self> {
        let name = name_of(path);
        let text = text_of(store, path, format, 0).map_err(|error| format!("cannot open {name}: {error}"))?;
        Ok(Self { text, cutter: Cutter::new(format, name.clone(), split), name, read: 0, ended: false })
    }

    pub fn go_to(&mut self, place: &Place, store: &Store, path: &Path, format: &Format) -> Result<()> {
        if place.offset > 0 {
            loop {
                self.fill(FINGERPRINT_BYTES)?;
                if self.cutter.pass_preamble(self.ended)? || self.ended {
                    break;
                }
            }
            self.text = text_of(store, path, format, place.offset)
                .map_err(|error| self.cutter.read_failed(&error))?;
            (self.cutter.buffer, self.cutter.line, self.read) = (Vec::new(), place.line, place.offset);
        }
        self.fill(place.fingerprint.0)?;
        place.check(self.fingerprint(), "line")?;
        self.ended = false;
        Ok(())
    }

    /// Takes the whole records in the next `bytes`, or in more if need be. So a piece that is read again ends
    /// where it did.
    pub fn next(&mut self, mut bytes: usize) -> Result<Reading> {
        let (offset, line) = (self.read - self.cutter.buffer.len() as u64, self.cutter.line);
        let mut fingerprint = None;
        while !self.ended {
            self.fill(bytes.saturating_sub(self.cutter.buffer.len()))?;
            let fingerprint = *fingerprint.get_or_insert_with(|| self.fingerprint());
            if let Some(decode) = self.cutter.cut(self.ended)? {
                let place = Place { file: self.name.clone(), offset, line, fingerprint };
                return Ok(Reading::Chunk(Box::new(move || Ok(decode()?.starting_at(&place)))));
            }
            bytes = self.cutter.buffer.len() + PIECE_BYTES;
        }
        Ok(Reading::Ended)
    }

    fn fill(&mut self, bytes: usize) -> Result<()> {
        self.cutter.buffer.reserve(bytes);
        let read = (&mut self.text).take(bytes as u64).read_to_end(&mut self.cutter.buffer);
        let read = read.map_err(|error| self.cutter.read_failed(&error))?;
        (self.read, self.ended) = (self.read + read as u64, read < bytes);
        Ok(())
    }

    fn fingerprint(&self) -> (usize, u64) {
        let length = self.cutter.buffer.len().min(FINGERPRINT_BYTES);
        (length, Key::new(&self.cutter.buffer[..length]).hash)
    }
}

impl Spout for Reader {
    fn read(&mut self, _: usize, _: &Wake) -> Result<Reading> {
        self.next(PIECE_BYTES)
    }
}
