//! Each line as it is, for a table of one column.

use isobar_dataflow::TableSpec;
use isobar_types::Layout;
use memchr::memchr_iter;

use super::cells::{Cell, Cells};
use crate::Planned;
use crate::options::error;

pub fn check(table: &TableSpec) -> Planned<()> {
    match &table.columns[..] {
        [only] if only.kind.layout() == Layout::Text => Ok(()),
        _ => Err(error("format", "the format 'raw' needs a table of one column, a STRING".into())),
    }
}

pub fn split(Cells { format, text, found, .. }: &mut Cells) {
    let mut start = 0;
    let last = (!text.is_empty() && !text.ends_with('\n')).then_some(text.len());
    for end in memchr_iter(b'\n', text.as_bytes()).chain(last) {
        let place = start..end - usize::from(text[start..end].ends_with('\r'));
        start = end + 1;
        found.record(place.clone(), &[Cell::at(place)][..format.wanted.len()], None, format);
    }
}
