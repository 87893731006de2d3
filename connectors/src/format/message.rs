//! The key or the value of a message, which holds one record.

use isobar_dataflow::{BadRowPolicy, Batch, OptionError, Result, ServiceStatus};
use isobar_types::{Field, Value};
use serde::{Deserialize, Serialize};

use super::avro::Avro;
use super::cells::{Cells, Records};
use super::options::ENCODING;
#[cfg(feature = "protobuf")]
use super::protobuf::Protobuf;
use super::raw::message::RawMessage;
use super::{OutputForm, Payloads, Syntax, TextFormat, csv, json};
use crate::{Options, Planned};

/// How one table's keys, or its values, are read and written.
#[derive(Serialize, Deserialize)]
pub enum MessageFormat {
    Text(TextFormat),
    Avro(Avro),
    #[serde(rename = "Bare")]
    Raw(RawMessage),
    #[cfg(feature = "protobuf")]
    Protobuf(Box<Protobuf>),
}

impl From<Avro> for MessageFormat {
    fn from(avro: Avro) -> Self {
        Self::Avro(avro)
    }
}

impl From<RawMessage> for MessageFormat {
    fn from(raw: RawMessage) -> Self {
        Self::Raw(raw)
    }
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
        let syntax = Syntax::Json(json::Dialect::default());
        let bad_row_policy = BadRowPolicy::Fails(None);
        Self::Text(TextFormat {
            syntax,
            columns,
            wanted,
            encoding: None,
            times: Default::default(),
            bad_row_policy,
            envelope: None,
            is_liberal: true,
            written: None,
        })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Text(format) => format.name(),
            Self::Avro(avro) => avro.name(),
            Self::Raw(_) => "raw",
            #[cfg(feature = "protobuf")]
            Self::Protobuf(protobuf) => protobuf.name(),
        }
    }

    /// Refuses a format that cannot write all of its columns.
    pub fn check_writing(&self) -> std::result::Result<(), String> {
        match self {
            Self::Text(_) | Self::Raw(_) => Ok(()),
            Self::Avro(avro) => avro.check_writing().map_err(|why| why.to_string()),
            #[cfg(feature = "protobuf")]
            Self::Protobuf(protobuf) => protobuf.check_writing(),
        }
    }

    /// Whether it can write a row that takes another back.
    pub fn takes_changes(&self) -> bool {
        match self {
            Self::Text(format) => format.takes_changes(),
            Self::Avro(avro) => avro.takes_changes(),
            _ => false,
        }
    }

    /// What becomes of a message that cannot be read.
    pub fn bad_row_policy(&self) -> &BadRowPolicy {
        match self {
            Self::Text(TextFormat { bad_row_policy, .. })
            | Self::Avro(Avro { bad_row_policy, .. })
            | Self::Raw(RawMessage { bad_row_policy, .. }) => bad_row_policy,
            #[cfg(feature = "protobuf")]
            Self::Protobuf(protobuf) => &protobuf.bad_row_policy,
        }
    }

    /// A message with nothing in it gives no row, unless it is `raw` or Protobuf. It may wait for a schema registry.
    pub fn decode(&self, payloads: &Payloads, service_status: &ServiceStatus) -> Result<Records> {
        match self {
            Self::Text(format) => Self::decode_text(format, payloads),
            Self::Avro(avro) => avro.decode(payloads, service_status),
            Self::Raw(raw) => raw.decode(payloads),
            #[cfg(feature = "protobuf")]
            Self::Protobuf(protobuf) => protobuf.decode(payloads, service_status),
        }
    }

    fn decode_text(format: &TextFormat, payloads: &Payloads) -> Result<Records> {
        let mut cells = Cells::new(format, payloads.bytes.clone());
        let mut places = Vec::new();
        let mut messages = Vec::new();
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
            Syntax::Raw => unreachable!("invariant: a raw message is not read as text"),
        }
        Ok(cells.records()?.renumbered(&messages))
    }

    /// Adds a payload for each row.
    pub fn encode(
        &self,
        form: OutputForm,
        batch: &Batch,
        columns: &[usize],
        out: &mut Payloads,
    ) -> Result<()> {
        let values = |row| columns.iter().map(move |at| Value::at(&batch.columns[*at], row));
        let rows = 0..batch.rows;
        match self {
            Self::Text(format) => {
                let mut text = String::new();
                for row in rows {
                    text.clear();
                    format.encode(form, batch.kind(row), values(row), &mut text)?;
                    out.push(Some(text.trim_end_matches('\n').as_bytes()));
                }
            }
            Self::Avro(avro) => {
                let changes = rows.map(|row| (batch.kind(row), values(row).collect()));
                avro.encode(changes, |record| out.push(Some(record)))?;
            }
            #[cfg(feature = "protobuf")]
            Self::Protobuf(protobuf) => protobuf.encode(rows.map(|row| values(row).collect()), out)?,
            Self::Raw(raw) => {
                for row in rows {
                    out.push(values(row).next().and_then(|value| raw.encode(&value)).as_deref());
                }
            }
        }
        Ok(())
    }
}
