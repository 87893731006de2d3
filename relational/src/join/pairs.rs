//! Rows of a join's output as two positions each, from which its columns are gathered at the end.

use std::ops::Range;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use isobar_dataflow::{Result, decode_rows};
use isobar_operator_state::{List, Runs};
use isobar_types::dictionary;

use super::state::BufferedRow;
use super::{JoinInput, JoinSide};
use crate::rows::Packed;

/// The position of a row of NULLs.
pub const NO_ROW: u32 = u32::MAX;

/// A position on the side that a batch is of is a row of that batch. Any other is among the rows that were copied.
pub struct Pairs<'a> {
    sides: &'a [JoinSide; 2],
    input: Option<&'a JoinInput<'a>>,
    positions: [Vec<u32>; 2],
    copied: [Packed; 2],
    /// The stored rows that were copied last for the current key, and the position of the first copy.
    last_copied: Option<(Range<usize>, u32)>,
}

impl<'a> Pairs<'a> {
    pub fn new(sides: &'a [JoinSide; 2], input: Option<&'a JoinInput<'a>>) -> Self {
        Self { sides, input, positions: Default::default(), copied: Default::default(), last_copied: None }
    }

    pub fn len(&self) -> usize {
        self.positions[0].len()
    }

    pub fn copied_bytes(&self) -> usize {
        self.copied.iter().map(Packed::bytes).sum()
    }

    /// Must come before the rows of each key.
    pub fn next_key(&mut self) {
        self.last_copied = None;
    }

    /// Copies one stored row, and gives its position.
    pub fn copy(&mut self, side: usize, values: &[u8]) -> u32 {
        self.copied[side].push(values);
        self.copied[side].len() as u32 - 1
    }

    /// Copies some stored rows, unless those were the last. Gives their positions.
    #[inline]
    pub fn copy_all(
        &mut self,
        side: usize,
        rows: &List,
        runs: &mut Runs,
        chosen: Range<usize>,
    ) -> Range<u32> {
        let count = chosen.len() as u32;
        let first = match &self.last_copied {
            Some((last, first)) if *last == chosen => *first,
            _ => {
                let first = self.copied[side].len() as u32;
                rows.for_each(runs, chosen.clone(), |row| {
                    self.copied[side].push(BufferedRow::read(row).values)
                });
                self.last_copied = Some((chosen, first));
                first
            }
        };
        first..first + count
    }

    /// Adds a row of this side with one of the other.
    #[inline]
    pub fn push(&mut self, side: usize, own: u32, other: u32) {
        self.positions[side].push(own);
        self.positions[1 - side].push(other);
    }

    /// Of the left side's kept columns and then the right's, those that are `wanted`.
    pub fn into_columns(self, wanted: &[bool]) -> Result<Vec<ArrayRef>> {
        let mut columns = Vec::new();
        let mut wanted = wanted.iter().copied();
        for (side, positions) in self.positions.into_iter().enumerate() {
            let keeping = &self.sides[side].keeping;
            let wanted = Vec::from_iter(keeping.kinds.iter().map(|_| wanted.next() == Some(true)));
            let sources = match self.input.filter(|input| input.side == side) {
                Some(input) => {
                    let chosen = keeping.columns.iter().zip(&wanted).filter(|(_, is_wanted)| **is_wanted);
                    chosen.map(|(at, _)| input.batch.columns[*at].clone()).collect()
                }
                None => decode_rows(&keeping.kinds, |at| wanted[at], self.copied[side].iter().collect()),
            };
            let present = || {
                NullBuffer::new(BooleanBuffer::collect_bool(positions.len(), |at| positions[at] != NO_ROW))
            };
            let nulls = positions.contains(&NO_ROW).then(present);
            let positions = UInt32Array::new(positions.into(), nulls);
            for source in &sources {
                columns.push(dictionary::gather(source, &positions)?);
            }
        }
        Ok(columns)
    }
}
