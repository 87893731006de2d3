//! From rows to messages, refusing those that no broker would take.

use isobar_dataflow::{Batch, Divert, Effects, Error, Result};
use isobar_types::Value;

use super::{KafkaSink, OVERHEAD_BYTES};
use crate::format::times::NANOS_PER_MILLI;
use crate::format::{OutputForm, Payloads};
use crate::kafka::metadata::Metadata;

/// Rows with the key and the value of each one's message.
pub struct Encoded {
    pub rows: Batch,
    pub keys: Payloads,
    pub values: Payloads,
}

impl KafkaSink {
    /// Leaves out the rows that no broker would take, if the job has a place for them.
    pub(super) fn encode(&self, rows: &Batch, effects: &mut Effects) -> Result<Vec<Encoded>> {
        effects.isolate_bad_rows(rows, &self.table.columns, &mut |rows| {
            let layout = &self.table.layout;
            let mut keys = Payloads::default();
            let mut values = Payloads::default();
            match &layout.key {
                Some(format) => format.encode(self.key_bytes, rows, &layout.key_columns, &mut keys)?,
                None => {
                    for _ in 0..rows.rows {
                        keys.push(None);
                    }
                }
            }
            layout.value.encode(OutputForm::AsFlink, rows, &layout.value_columns, &mut values)?;
            let encoded = Encoded { rows: rows.clone(), keys, values };
            self.check_timestamps(rows)?;
            self.check_sizes(&encoded)?;
            Ok(encoded)
        })
    }

    /// The client would send the present for 0, and a broker refuses what is less.
    fn check_timestamps(&self, rows: &Batch) -> Result<()> {
        if (0..rows.rows).filter_map(|row| self.timestamp(rows, row)).any(|milliseconds| milliseconds <= 0) {
            let message =
                "a message's timestamp must be after 1970-01-01 00:00:00; give it a later one, or NULL";
            return Err(Error::Failed(message.into()));
        }
        Ok(())
    }

    fn check_sizes(&self, Encoded { rows, keys, values }: &Encoded) -> Result<()> {
        let headers = self.table.layout.find(Metadata::Headers).map(|at| &rows.columns[at]);
        for row in 0..rows.rows {
            let size = keys.get(row).map_or(0, <[u8]>::len)
                + values.get(row).map_or(0, <[u8]>::len)
                + headers.map_or(0, |headers| Value::at(headers, row).heap_bytes());
            if size + OVERHEAD_BYTES > self.max_message_bytes {
                return Err(Error::Failed(format!(
                    "a message of {size} bytes is too large for '{}'; raise 'properties.max.request.size' \
                     and the topic's max.message.bytes",
                    self.topic
                )));
            }
        }
        Ok(())
    }

    /// In milliseconds.
    pub(super) fn timestamp(&self, rows: &Batch, row: usize) -> Option<i64> {
        let column = &rows.columns[self.table.layout.find(Metadata::Timestamp)?];
        Some(Value::at(column, row).nanos()?.div_euclid(NANOS_PER_MILLI) as i64)
    }
}
