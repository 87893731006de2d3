//! What a bolt does to the state that it has taken over from another plan, before it reads any row.

use std::sync::Arc;

use isobar_types::Type;
use serde::{Deserialize, Serialize};

use crate::{Batch, KeyEncoder, Operator, Registry, Result, Transform, decode_rows};

/// As plain data. It is stored with the state until a checkpoint has that in its new form.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conversion {
    /// For each kind of rows that it stores, such as a join's two sides. It is empty if none change.
    pub rows: Vec<Option<RowConversion>>,
    /// Where each of its accumulators comes from, unless all stay as they are.
    pub accumulators: Option<Vec<Option<EarlierAccumulator>>>,
    /// What its reader must be sent.
    pub correction: Option<Correction>,
}

/// From the columns that were stored to those that are now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowConversion {
    /// The types of the old ones.
    pub kinds: Vec<Type>,
    /// It keeps every row.
    pub transform: Operator,
}

/// One of the accumulators that were stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EarlierAccumulator {
    /// Among them all.
    pub position: usize,
    /// The type of the values that it was given.
    pub argument: Type,
}

/// Changes that lead a reader from the rows that it has been sent to those that the bolt's state now gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Correction {
    /// `None` if it has been sent none.
    pub earlier: Option<EarlierOutput>,
    /// Two rows that agree in these columns are one that is updated.
    pub key: Vec<usize>,
    /// Whether a row that has not changed is sent too, as an update.
    pub repeats: bool,
}

/// How the rows that were sent follow from the old state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EarlierOutput {
    /// The bolt as it was.
    pub operator: Operator,
    /// The last gives the rows the reader's present columns.
    pub transforms: Vec<Operator>,
}

/// The part of a [`Conversion`] that a bolt carries out, ready to run.
pub struct Converter {
    rows: Vec<Option<RowConverter>>,
    /// See [`Conversion::accumulators`].
    pub accumulators: Option<Vec<Option<EarlierAccumulator>>>,
}

/// A [`RowConversion`] that is ready to run.
pub struct RowConverter {
    kinds: Vec<Type>,
    transform: Arc<dyn Transform>,
}

impl Conversion {
    /// Whether there is nothing to do.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.accumulators.is_none() && self.correction.is_none()
    }

    /// Builds its transforms.
    pub fn converter(&self, registry: &Registry) -> Result<Converter> {
        let build = |RowConversion { kinds, transform }: &RowConversion| {
            let transform = registry.transforms(std::slice::from_ref(transform))?.remove(0);
            Ok(RowConverter { kinds: kinds.clone(), transform })
        };
        let rows =
            self.rows.iter().map(|rows| rows.as_ref().map(build).transpose()).collect::<Result<_>>()?;
        Ok(Converter { rows, accumulators: self.accumulators.clone() })
    }
}

impl Converter {
    /// That of one kind of stored rows, if those change.
    pub fn rows(&self, side: usize) -> Option<&RowConverter> {
        self.rows.get(side)?.as_ref()
    }
}

impl RowConverter {
    /// For rows that are stored as columns.
    pub fn convert_batch(&self, batch: Batch) -> Result<Batch> {
        self.transform.apply(batch)
    }

    /// For rows that are stored in the encoding of keys.
    pub fn convert_encoded(&self, rows: Vec<&[u8]>) -> Result<Vec<Vec<u8>>> {
        let count = rows.len();
        let batch = self.convert_batch(Batch::new(decode_rows(&self.kinds, |_| true, rows), count))?;
        let encoder = KeyEncoder::new(&batch.columns);
        let encode = |row| {
            let mut bytes = Vec::new();
            encoder.write(row, &mut bytes);
            bytes
        };
        Ok((0..count).map(encode).collect())
    }
}
