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
    pub payload: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Reject {
    pub trace: Trace,
    pub cause: String,
}

impl Trace {
    /// As [`Batch::traces`] holds them.
    pub fn column(traces: impl Iterator<Item = Self>) -> ArrayRef {
        let (mut positions, mut payloads) = (StringBuilder::new(), BinaryBuilder::new());
        for Self { position, payload } in traces {
            positions.append_value(position);
            payloads.append_value(payload);
        }
        let named = |name, it: ArrayRef| (Arc::new(ArrowField::new(name, it.data_type().clone(), true)), it);
        let (positions, payloads) = (Arc::new(positions.finish()), Arc::new(payloads.finish()));
        Arc::new(StructArray::from(vec![named("position", positions), named("payload", payloads)]))
    }

    /// The row's own trace, or else its values as JSON: an object of `fields`, or an array if none are given.
    pub fn of(batch: &Batch, row: usize, fields: &[Field]) -> Self {
        if let Some(traces) = batch.traces.as_ref().filter(|traces| traces.is_valid(row)) {
            let (positions, payloads) = (traces.as_struct().column(0), traces.as_struct().column(1));
            let position = column::texts(positions).value(row).to_owned();
            return Self { position, payload: payloads.as_binary::<i32>().value(row).to_vec() };
        }
        let (values, mut payload) = (batch.columns.iter().map(|it| Value::at(it, row)), String::new());
        match fields {
            [] => json::write_untyped(&Value::List(values.collect()), &mut payload),
            fields => json::write_object(fields, values, &mut payload),
        }
        Self { position: String::new(), payload: payload.into_bytes() }
    }
}

impl Reject {
    /// Every component has these two streams besides its own.
    pub const BAD: usize = u32::MAX as usize;
    pub const LATE: usize = Self::BAD - 1;

    /// The columns of both.
    pub fn fields() -> [Field; 4] {
        [
            ("component", Type::String),
            ("position", Type::String),
            ("payload", Type::Bytes),
            ("cause", Type::String),
        ]
        .map(|(name, kind)| Field::new(name, kind))
    }

    pub fn is_side_stream(stream: usize) -> bool {
        stream >= Self::LATE
    }

    pub fn batch(rejects: &[Self], component: &str, stream: usize) -> Batch {
        let values = Vec::from_iter(rejects.iter().map(|Self { trace, cause }| {
            let position = Some(trace.position.as_str()).filter(|it| !it.is_empty());
            [component.into(), position.into(), Value::Bytes((&trace.payload).into()), cause.as_str().into()]
        }));
        let column =
            |(at, field): (usize, Field)| column::build(&field.kind, values.iter().map(|it| &it[at]));
        let columns = Self::fields().into_iter().enumerate().map(column).collect();
        Batch { stream, ..Batch::new(columns, rejects.len()) }
    }
}
