//! The key or the value of a message, which holds one record.

pub(super) mod bare;

use std::ops::Range;

use isobar_dataflow::{BadRowPolicy, Batch, OptionError, Result, ServiceStatus};
use isobar_types::{Field, Value};
use serde::{Deserialize, Serialize};

use super::avro::Avro;
use super::cells::{Cells, Records};
use super::options::ENCODING;
use super::{Bytes, Syntax, TextFormat, csv, json};
use crate::{Options, Planned};
use bare::Bare;

/// The keys, or the values, of some messages. A message can have none.
#[derive(Default)]
pub struct Payloads {
    /// With a line end after each, so that two broken halves of a character cannot make a whole one.
    bytes: Vec<u8>,
    places: Vec<Option<Range<usize>>>,
}

impl Payloads {
    pub fn push(&mut self, payload: Option<&[u8]>) {
        let start = self.bytes.len();
        self.places.push(payload.map(|payload| start..start + payload.len()));
        self.bytes.extend_from_slice(payload.unwrap_or_default());
        self.bytes.push(b'\n');
    }

    pub fn get(&self, message: usize) -> Option<&[u8]> {
        Some(&self.bytes[self.places[message].clone()?])
    }

    pub fn iter(&self) -> impl Iterator<Item = Option<&[u8]>> {
        (0..self.places.len()).map(|message| self.get(message))
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

#[derive(Serialize, Deserialize)]
pub enum MessageFormat {
    Text(TextFormat),
    Avro(Avro),
    Bare(Bare),
}

impl MessageFormat {
    /// Refuses the options of text that only files can have.
    pub(super) fn of_text(format: TextFormat, options: &Options) -> Planned<Self> {
        let key = match &format.syntax {
            _ if format.foreign_encoding().is_some() => options.key(&ENCODING),
            Syntax::Csv(dialect) if dialect.has_header == Some(true) => options.key(&csv::options::HEADER),
            Syntax::Csv(dialect) if dialect.skipped_lines > 0 => options.key(&csv::options::SKIP_LINES),
            _ => return Ok(Self::Text(format)),
        };
        Err(OptionError {
            message: format!("'{key}' is for files, and not for messages; remove it"),
            option: key,
        })
    }

    /// JSON objects with these fields, of which any fault is an error.
    pub fn json(columns: Vec<Field>, wanted: Vec<usize>) -> Self {
        let (syntax, leniency) = (Syntax::Json(json::Dialect::default()), BadRowPolicy::Fails(None));
        Self::Text(TextFormat {
            syntax,
            columns,
            wanted,
            encoding: None,
            times: Default::default(),
            leniency,
            envelope: None,
            is_liberal: true,
            written: None,
        })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Text(format) => format.name(),
            Self::Avro(avro) => avro.name(),
            Self::Bare(_) => "raw",
        }
    }

    /// Refuses a format that cannot write all of its columns.
    pub fn check_writing(&self) -> std::result::Result<(), String> {
        if let Self::Avro(avro) = self { avro.check_writing() } else { Ok(()) }
    }

    pub fn takes_changes(&self) -> bool {
        matches!(self, Self::Text(format) if format.takes_changes())
    }

    pub fn leniency(&self) -> &BadRowPolicy {
        match self {
            Self::Text(TextFormat { leniency, .. })
            | Self::Avro(Avro { leniency, .. })
            | Self::Bare(Bare { leniency, .. }) => leniency,
        }
    }

    /// A message with nothing in it gives no row, unless it is `raw`. It may wait for a schema registry.
    pub fn decode(&self, payloads: &Payloads, service_status: &ServiceStatus) -> Result<Records> {
        let format = match self {
            Self::Text(format) => format,
            Self::Avro(avro) => return avro.decode(payloads, service_status),
            Self::Bare(bare) => return bare.decode(payloads),
        };
        let (mut cells, mut places, mut messages) =
            (Cells::new(format, payloads.bytes.clone()), Vec::new(), Vec::new());
        for (message, place) in payloads.places.iter().enumerate() {
            match (place.clone().filter(|place| !place.is_empty()), &format.syntax) {
                (Some(place), Syntax::Json(_)) => json::objects(&cells.text, place, &mut places),
                (place, _) => places.extend(place),
            }
            messages.resize(places.len(), message as u32);
        }
        match &format.syntax {
            Syntax::Csv(dialect) => csv::split_messages(dialect, &places, &mut cells),
            Syntax::Json(dialect) => json::split(dialect, Some(&places), &mut cells),
            Syntax::Raw => unreachable!("invariant: a raw message is bare"),
        }
        Ok(cells.records()?.renumbered(&messages))
    }

    /// Adds a payload for each row.
    pub fn encode(&self, bytes: Bytes, batch: &Batch, columns: &[usize], out: &mut Payloads) -> Result<()> {
        let values = |row| columns.iter().map(move |at| Value::at(&batch.columns[*at], row));
        let mut text = String::new();
        for row in 0..batch.rows {
            match self {
                Self::Text(format) => {
                    text.clear();
                    format.encode(bytes, batch.kind(row), values(row), &mut text)?;
                    out.push(Some(text.trim_end_matches('\n').as_bytes()));
                }
                Self::Avro(avro) => out.push(Some(&avro.encode(values(row).collect())?)),
                Self::Bare(bare) => out.push(values(row).next().and_then(|it| bare.encode(&it)).as_deref()),
            }
        }
        Ok(())
    }
}
