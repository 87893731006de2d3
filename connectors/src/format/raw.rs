//! Each line as it is, for a table of one column. A `message` is that column's value, whole.

pub(super) mod message;
#[cfg(test)]
mod tests;

use isobar_dataflow::TableSpec;
use isobar_types::Layout;
use memchr::memchr_iter;

use super::cells::{Cell, Cells};
use super::{Format, Plan, PlanMessages, Syntax, TextFormat, options as shared};
use crate::{OptionSpec, Options, Planned};
use message::RawMessage;

/// `raw`.
pub struct Raw;

impl Format for Raw {
    fn name(&self) -> &'static str {
        "raw"
    }

    fn options(&self) -> Vec<OptionSpec> {
        [message::own_options(), shared::of_text(), shared::of_bad_rows()].concat()
    }

    fn text(&self) -> Option<Plan<TextFormat>> {
        Some(plan_lines)
    }

    fn messages(&self) -> Option<PlanMessages> {
        Some(|table, wanted, _, options| RawMessage::plan(table, wanted, options).map(Into::into))
    }
}

fn plan_lines(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<TextFormat> {
    match &table.columns[..] {
        [only] if only.kind.layout() == Layout::Text => {
            TextFormat::new(Syntax::Raw, None, table, wanted, options)
        }
        _ => Err(options.error(&shared::FORMAT, "the format 'raw' needs a table of one column, a STRING")),
    }
}

/// Takes each line for a record, without its line end.
pub fn split(Cells { format, text, found, .. }: &mut Cells) {
    let mut start = 0;
    let last = (!text.is_empty() && !text.ends_with('\n')).then_some(text.len());
    for end in memchr_iter(b'\n', text.as_bytes()).chain(last) {
        let place = start..end - usize::from(text[start..end].ends_with('\r'));
        start = end + 1;
        found.record(place.clone(), &[Cell::at(place)][..format.wanted.len()], None, format);
    }
}
