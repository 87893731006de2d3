//! Rows that leave the main flow: bad ones for the dead-letter table, and late ones for a side table.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, StringBuilder, StructArray};
use arrow::datatypes::Field as ArrowField;

use crate::{Batch, Effects, Error, Field, Result, Type, Value, column, json};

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

impl Effects {
    /// Tries the rows together. If that fails and bad rows have a table to go to, it tries each half,
    /// and so on down to the rows that fail alone. `fields` describes them, if it can.
    pub fn sift<T>(
        &mut self,
        batch: &Batch,
        fields: &[Field],
        attempt: &mut impl FnMut(&Batch) -> Result<T>,
    ) -> Result<Vec<T>> {
        match attempt(batch) {
            Err(Error::Failed(_)) if self.diverts && batch.rows > 1 => {
                let half = batch.rows / 2;
                let mut done = self.sift(&batch.slice(0, half), fields, attempt)?;
                done.extend(self.sift(&batch.slice(half, batch.rows - half), fields, attempt)?);
                Ok(done)
            }
            Err(Error::Failed(cause)) if self.diverts && batch.rows == 1 => {
                self.bad
                    .push(Reject { trace: Trace::of(batch, 0, fields), cause: crate::secrets::mask(&cause) });
                Ok(Vec::new())
            }
            outcome => outcome.map(|done| vec![done]),
        }
    }

    /// The rows that a transform can take, transformed.
    pub fn transform(&mut self, batch: Batch, apply: impl Fn(Batch) -> Result<Batch>) -> Result<Batch> {
        if !self.diverts {
            return apply(batch);
        }
        let mut attempt = |rows: &Batch| match apply(rows.clone()) {
            // The row that it takes back failed too, and has been reported.
            Err(Error::Failed(_)) if rows.rows == 1 && rows.kind(0).weight() < 0 => Ok(None),
            outcome => outcome.map(Some),
        };
        Batch::concat(self.sift(&batch, &[], &mut attempt)?.into_iter().flatten().collect())
    }
}
