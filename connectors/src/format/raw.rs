//! Each line as it is, for a table of one column.

use isobar_dataflow::{Layout, TableSpec};

use super::cells::{Cell, Cells};
use crate::Planned;
use crate::options::error;

pub fn check(table: &TableSpec) -> Planned<()> {
    match &table.columns[..] {
        [only] if only.kind.layout() == Layout::Text => Ok(()),
        _ => Err(error("format", "the format 'raw' needs a table of one column, a STRING".into())),
    }
}

pub fn split(mut cells: Cells) -> Cells {
    let Cells { stream, text, found } = &mut cells;
    for line in text.lines() {
        let start = line.as_ptr().addr() - text.as_ptr().addr();
        let place = start..start + line.len();
        found.record(place.clone(), Ok(&[Cell::at(place)][..stream.format.wanted.len()]), &stream.format);
    }
    cells
}
