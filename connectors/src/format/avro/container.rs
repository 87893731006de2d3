//! Avro's object container files: a header with the schema, and then compressed blocks of records.
//!
//! The library's own reader cannot start at a block, and takes an empty or cut one for the end of the file.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};
use std::sync::Arc;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Datum;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Codec, Schema};
use arrow::array::ArrayRef;
use isobar_dataflow::{Error, Result, RowKind, TableSpec};
use isobar_types::{Field, Value};
use serde::{Deserialize, Serialize};

use super::schema::ParsedSchema;
use super::{Avro, columns, options, read, reader_of};
use crate::format::Records;
use crate::format::registry::Parsed;
use crate::{Options, Planned};

const MAGIC: [u8; 4] = *b"Obj\x01";
const SCHEMA_KEY: &str = "avro.schema";
const CODEC_KEY: &str = "avro.codec";
/// A block is written once its records have this many bytes.
const BLOCK_BYTES: usize = 64 << 10;
/// Records can take no bytes at all, so a block's size does not bound their number.
const MAX_BLOCK_RECORDS: usize = 1 << 24;

/// Ends the header and each block.
type Marker = [u8; 16];

/// How one table's files are read and written.
#[derive(Clone, Serialize, Deserialize)]
pub struct AvroFiles {
    pub records: Arc<Avro>,
    codec: String,
}

impl AvroFiles {
    pub(super) fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<Self> {
        Ok(Self {
            records: Avro::plan(table, wanted, None, None, options)?.into(),
            codec: options.value(&options::CODEC)?,
        })
    }

    pub fn wanted(&self) -> &[Field] {
        &self.records.wanted
    }

    /// The wanted columns that the file has no field for, and the table's schema no default.
    pub fn missing_from(&self, header: &Header) -> impl Iterator<Item = &Field> {
        let own = self.records.own();
        self.wanted().iter().filter(move |column| !read::is_given(&column.name, &header.schema, &own))
    }

    /// A record that does not fit the table is a bad row. One that does not fit its own schema is an error.
    pub fn decode(&self, header: &Header, blocks: Vec<Block>) -> Result<Records> {
        let own = self.records.own();
        let reader = reader_of(&header.schema).map_err(failure)?;
        let mut rows = Vec::new();
        for Block { count, mut bytes } in blocks {
            header.codec.decompress(&mut bytes).map_err(failure)?;
            let mut rest = &bytes[..];
            for _ in 0..count {
                let datum = reader.read_value(&mut rest).map_err(failure)?;
                rows.push(read::read_row(self.wanted(), &datum, &header.schema, &own));
            }
            if !rest.is_empty() {
                return Err(failure("a block is longer than its records"));
            }
        }
        Records::of_rows(self.wanted(), rows.into_iter())
    }
}

/// What a file starts with.
pub struct Header {
    schema: ParsedSchema,
    codec: Codec,
    marker: Marker,
}

/// Some records, as the file has them.
pub struct Block {
    pub count: usize,
    pub bytes: Vec<u8>,
}

impl Header {
    pub fn read(file: &mut impl Read) -> io::Result<Self> {
        if read_array(file)? != MAGIC {
            return Err(damage("it does not start as an Avro file does"));
        }
        let Datum::Map(entries) = read_datum(&metadata_schema(), file)? else {
            unreachable!("invariant: a map is read as a map");
        };
        let text = |key| match entries.get(key) {
            Some(Datum::Bytes(bytes)) => Some(String::from_utf8_lossy(bytes)),
            _ => None,
        };
        let schema = ParsedSchema::parse(&text(SCHEMA_KEY).unwrap_or_default(), &[]).map_err(damage)?;
        let codec = text(CODEC_KEY).unwrap_or("null".into());
        let codec = codec.parse().map_err(|_| damage(format!("its codec '{codec:.40}' is unknown")))?;
        Ok(Self { schema, codec, marker: read_array(file)? })
    }

    /// `None` at the file's end.
    pub fn next_block(&self, file: &mut impl BufRead) -> io::Result<Option<Block>> {
        if file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let count = read_length(file)?;
        let size = read_length(file)?;
        let mut bytes = Vec::new();
        file.take(size as u64).read_to_end(&mut bytes)?;
        if read_array(file)? != self.marker {
            return Err(damage("a block does not end with the file's marker"));
        }
        if count > MAX_BLOCK_RECORDS {
            return Err(damage(format!("a block has over {MAX_BLOCK_RECORDS} records")));
        }
        Ok(Some(Block { count, bytes }))
    }

    /// For a table that lists none.
    pub fn columns(&self) -> std::result::Result<Vec<Field>, String> {
        columns::of(&self.schema)
    }
}

/// A file that is being made in memory.
pub struct FileWriter {
    records: Arc<Avro>,
    codec: Codec,
    marker: Marker,
    file: Vec<u8>,
    /// Not yet compressed.
    open_block: Block,
}

impl FileWriter {
    pub fn new(format: &AvroFiles) -> Result<Self> {
        let entries = [(SCHEMA_KEY, &format.records.schema), (CODEC_KEY, &format.codec)];
        let (file, marker) = write_header(entries.map(|(key, text)| (key, text.as_str())))?;
        Ok(Self {
            records: format.records.clone(),
            codec: format.codec.parse().map_err(failure)?,
            marker,
            file,
            open_block: Block { count: 0, bytes: Vec::new() },
        })
    }

    /// Adds all of the rows, or none if one cannot be written.
    pub fn add(&mut self, columns: &[ArrayRef], count: usize) -> Result<()> {
        let values = |row| (RowKind::Insert, columns.iter().map(|column| Value::at(column, row)).collect());
        let mut bytes = Vec::new();
        self.records.encode((0..count).map(values), |record| bytes.extend_from_slice(record))?;
        self.add_records(Block { count, bytes })
    }

    /// Adds the records of another file of the same table.
    pub fn add_file(&mut self, mut file: &[u8]) -> Result<()> {
        let header = Header::read(&mut file).map_err(failure)?;
        while let Some(mut block) = header.next_block(&mut file).map_err(failure)? {
            header.codec.decompress(&mut block.bytes).map_err(failure)?;
            self.add_records(block)?;
        }
        Ok(())
    }

    fn add_records(&mut self, Block { count, bytes }: Block) -> Result<()> {
        self.open_block.count += count;
        self.open_block.bytes.extend(bytes);
        if self.open_block.bytes.len() >= BLOCK_BYTES { self.close_block() } else { Ok(()) }
    }

    fn close_block(&mut self) -> Result<()> {
        let count = std::mem::take(&mut self.open_block.count);
        let mut bytes = std::mem::take(&mut self.open_block.bytes);
        if count > 0 {
            self.codec.compress(&mut bytes).map_err(failure)?;
            write_block(Block { count, bytes }, self.marker, &mut self.file)?;
        }
        Ok(())
    }

    /// About what the file would take if it ended now.
    pub fn size(&self) -> usize {
        self.file.len() + self.open_block.bytes.len()
    }

    /// In bytes.
    pub fn memory(&self) -> usize {
        self.file.capacity() + self.open_block.bytes.capacity()
    }

    /// The whole file.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.close_block().map(|()| self.file)
    }
}

/// The start of a file, and the marker that is to follow each of its blocks.
fn write_header<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<(Vec<u8>, Marker)> {
    let metadata = entries.into_iter().map(|(key, text)| (key.to_owned(), Datum::Bytes(text.into())));
    let marker: Marker = rand::random();
    let mut file = MAGIC.to_vec();
    write_datum(&metadata_schema(), &Datum::Map(HashMap::from_iter(metadata)), &mut file)?;
    file.extend(marker);
    Ok((file, marker))
}

fn write_block(Block { count, bytes }: Block, marker: Marker, file: &mut Vec<u8>) -> Result<()> {
    write_datum(&Schema::Long, &Datum::Long(count as i64), file)?;
    write_datum(&Schema::Bytes, &Datum::Bytes(bytes), file)?;
    file.extend(marker);
    Ok(())
}

/// A file of these records. Its header has the schema's own `text`, with attributes that the library would not write.
#[cfg(feature = "iceberg")]
pub fn write_whole(
    text: &str,
    schema: &Schema,
    more: &[(&str, String)],
    records: &[Datum],
) -> Result<Vec<u8>> {
    const CODEC: &str = "deflate";
    let more = more.iter().map(|(key, text)| (*key, text.as_str()));
    let (mut file, marker) = write_header([(SCHEMA_KEY, text), (CODEC_KEY, CODEC)].into_iter().chain(more))?;
    let writer = GenericDatumWriter::builder(schema).build().map_err(failure)?;
    let mut bytes = Vec::new();
    records
        .iter()
        .try_for_each(|record| writer.write_value_ref(&mut bytes, record).map(drop))
        .map_err(failure)?;
    CODEC.parse::<Codec>().map_err(failure)?.compress(&mut bytes).map_err(failure)?;
    write_block(Block { count: records.len(), bytes }, marker, &mut file).map(|()| file)
}

fn metadata_schema() -> Schema {
    Schema::map(Schema::Bytes).build()
}

fn read_array<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    match file.read_exact(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(damage("it is cut short")),
        outcome => outcome.map(|()| bytes),
    }
}

fn read_length(file: &mut impl Read) -> io::Result<usize> {
    match read_datum(&Schema::Long, file)? {
        Datum::Long(length @ 0..) => Ok(length as usize),
        _ => Err(damage("a block has a negative length")),
    }
}

fn read_datum(schema: &Schema, file: &mut impl Read) -> io::Result<Datum> {
    GenericDatumReader::builder(schema).build().and_then(|reader| reader.read_value(file)).map_err(damage)
}

fn write_datum(schema: &Schema, datum: &Datum, file: &mut Vec<u8>) -> Result<()> {
    let writer = GenericDatumWriter::builder(schema).build().map_err(failure)?;
    writer.write_value_ref(file, datum).map(drop).map_err(failure)
}

fn damage(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

fn failure(why: impl ToString) -> Error {
    Error::Final(why.to_string())
}
