//! Reads one Avro file, from any block on.

use std::io::{self, BufReader, ErrorKind, Read, Take};
use std::sync::Arc;

use isobar_dataflow::{Chunk, Error, Result, Trace};
use isobar_types::Field;

use super::file::OpenFile;
use super::position::ChunkStart;
use super::text_reader::{Decode, Locate};
use crate::format::avro::container::{AvroFiles, Block, Header};

/// A chunk has whole blocks, and takes no more once it has this many rows.
const CHUNK_ROWS: usize = 8192;

/// The rest of a file. Its limit is the number of bytes that are left.
type Rest = Take<BufReader<Box<dyn Read + Send>>>;

/// One file, some blocks at a time.
pub struct AvroReader {
    file: OpenFile,
    format: AvroFiles,
    split: usize,
    header: Arc<Header>,
    rest: Rest,
    /// How many of the file's rows are behind it.
    passed: usize,
    /// The header's length and hash. It has a random marker, so no two files share one.
    fingerprint: (usize, u64),
}

/// The columns that a file has.
pub fn columns_of(file: &OpenFile) -> Result<Vec<Field>> {
    let header = Header::read(&mut rest_of(file, 0)).map_err(|error| unreadable(file, 0, &error))?;
    header.columns().map_err(|why| format!("{}: {why}", file.entry.name()).into())
}

impl AvroReader {
    /// `split` is `None` for a preview, which warns of nothing.
    pub fn open(
        file: &OpenFile,
        format: &AvroFiles,
        split: Option<usize>,
        place: Option<&ChunkStart>,
    ) -> Result<Self> {
        let mut rest = rest_of(file, 0);
        let header = Header::read(&mut rest).map_err(|error| unreadable(file, 0, &error))?;
        let length = file.entry.size - rest.limit();
        let hash = file.fingerprint(length).map_err(|error| file.entry.cannot_read(&error))?;
        let fingerprint = (length as usize, hash);
        if let Some(place) = place {
            place.check(fingerprint, "row")?;
            rest = rest_of(file, place.offset);
        }
        for column in format.missing_from(&header).filter(|_| split.is_some()) {
            tracing::warn!(
                "{} has no field `{}`, so that is NULL in its rows.",
                file.entry.name(),
                column.name
            );
        }
        Ok(Self {
            file: file.clone(),
            format: format.clone(),
            split: split.unwrap_or(0),
            header: header.into(),
            rest,
            passed: place.map_or(0, |place| place.line - 1),
            fingerprint,
        })
    }

    /// Takes about `bytes` of the file at most. `None` at the end.
    pub fn next(&mut self, bytes: usize) -> Result<Option<Decode>> {
        let left = self.rest.limit();
        let place = ChunkStart {
            file: self.file.entry.name(),
            offset: self.file.entry.size - left,
            line: self.passed + 1,
            fingerprint: self.fingerprint,
            has_header: None,
        };
        let mut blocks = Vec::new();
        let mut rows = 0;
        while rows == 0 || (rows < CHUNK_ROWS && left - self.rest.limit() < bytes as u64) {
            let next = self.header.next_block(&mut self.rest);
            let Some(block) = next.map_err(|error| unreadable(&self.file, self.passed + rows, &error))?
            else {
                break;
            };
            rows += block.count;
            blocks.extend((block.count > 0).then_some(block));
        }
        self.passed += rows;
        let format = self.format.clone();
        let header = self.header.clone();
        let split = self.split;
        let decode = move || {
            let chunk = decode(&format, &header, blocks, rows, &place)?;
            Ok((Chunk { split, ..chunk }, Box::new(move |_| place.clone()) as Locate))
        };
        Ok((rows > 0).then(|| Box::new(decode) as Decode))
    }
}

fn decode(
    format: &AvroFiles,
    header: &Header,
    blocks: Vec<Block>,
    rows: usize,
    place: &ChunkStart,
) -> Result<Chunk> {
    let name = place.file.clone();
    let first = place.line;
    let records = format.decode(header, blocks).map_err(|why| damaged(&name, first - 1, &why))?;
    let batch = records.batch.clone();
    let numbers = records.numbers.clone();
    let wanted = format.wanted().to_vec();
    let chunk = records.into_chunk(rows, move |at| {
        let row = numbers.binary_search(&(at as u32));
        let payload = row.map(|row| Trace::of(&batch, row, &wanted).payload).unwrap_or_default();
        Trace { position: format!("{name}, row {}", first + at), payload }
    });
    Ok(Chunk { bad_row_policy: format.records.bad_row_policy.clone(), ..chunk })
}

fn rest_of(file: &OpenFile, offset: u64) -> Rest {
    BufReader::new(file.stream(offset)).take(file.entry.size.saturating_sub(offset))
}

fn unreadable(file: &OpenFile, passed: usize, error: &io::Error) -> Error {
    match error.kind() {
        ErrorKind::InvalidData => damaged(&file.entry.name(), passed, error),
        _ => file.entry.cannot_read(error),
    }
}

fn damaged(name: &str, passed: usize, why: &dyn std::fmt::Display) -> Error {
    let place = if passed == 0 { String::new() } else { format!(" past its row {passed}") };
    Error::Final(format!("cannot read {name} as Avro{place}: {why}"))
}
