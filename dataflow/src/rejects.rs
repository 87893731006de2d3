//! Rows that leave the main flow: bad ones for the dead-letter table, and late ones for a side table.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, StringBuilder, StructArray};
use arrow::datatypes::Field as ArrowField;
use isobar_types::{Field, Type, Value, column, json};

use crate::Batch;

/// Where a row came from, and what it was there.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// Such as `flights.csv, line 7`. Empty for a row that the job itself made.
    pub position: String,
    /// The record as it was read, or the row's values as JSON.
    pub payload: Vec<u8>,
}

/// A bad or late row.
#[derive(Clone, Debug)]
pub struct Reject {
    /// Which row it is.
    pub trace: Trace,
    /// Why it was set aside, for the user.
    pub cause: String,
}

impl Trace {
    /// As [`Batch::traces`] holds them.
    pub fn column(traces: impl Iterator<Item = Self>) -> ArrayRef {
        let mut positions = StringBuilder::new();
        let mut payloads = BinaryBuilder::new();
        for Self { position, payload } in traces {
            positions.append_value(position);
            payloads.append_value(payload);
        }
        let named = |name, column: ArrayRef| {
            (Arc::new(ArrowField::new(name, column.data_type().clone(), true)), column)
        };
        let positions = Arc::new(positions.finish());
        let payloads = Arc::new(payloads.finish());
        Arc::new(StructArray::from(vec![named("position", positions), named("payload", payloads)]))
    }

    /// The row's own trace, or else its values as JSON: an object of `fields`, or an array if none are given.
    pub fn of(batch: &Batch, row: usize, fields: &[Field]) -> Self {
        if let Some(traces) = batch.traces.as_ref().filter(|traces| traces.is_valid(row)) {
            let positions = traces.as_struct().column(0);
            let payloads = traces.as_struct().column(1);
            let position = column::texts(positions).value(row).to_owned();
            return Self { position, payload: payloads.as_binary::<i32>().value(row).to_vec() };
        }
        let values = batch.columns.iter().map(|column| Value::at(column, row));
        let mut payload = String::new();
        match fields {
            [] => json::write_untyped(&Value::List(values.collect()), &mut payload),
            fields => json::write_object(fields, values, &mut payload),
        }
        Self { position: String::new(), payload: payload.into_bytes() }
    }
}

impl Reject {
    /// The stream of bad rows, which every component has besides its own.
    pub const BAD: usize = u32::MAX as usize;
    /// The same for late rows.
    pub const LATE: usize = Self::BAD - 1;

    /// The columns of both streams.
    pub fn fields() -> [Field; 4] {
        [
            ("component", Type::String),
            ("position", Type::String),
            ("payload", Type::Bytes),
            ("cause", Type::String),
        ]
        .map(|(name, kind)| Field::new(name, kind))
    }

    /// Whether it is one of those two.
    pub fn is_side_stream(stream: usize) -> bool {
        stream >= Self::LATE
    }

    /// The rejects of `component` as rows of one of those streams.
    pub fn batch(rejects: &[Self], component: &str, stream: usize) -> Batch {
        let values = Vec::from_iter(rejects.iter().map(|Self { trace, cause }| {
            let position = Some(trace.position.as_str()).filter(|position| !position.is_empty());
            [component.into(), position.into(), Value::Bytes((&trace.payload).into()), cause.as_str().into()]
        }));
        let column =
            |(at, field): (usize, Field)| column::build(&field.kind, values.iter().map(|row| &row[at]));
        let columns = Self::fields().into_iter().enumerate().map(column).collect();
        Batch { stream, ..Batch::new(columns, rejects.len()) }
    }
}
