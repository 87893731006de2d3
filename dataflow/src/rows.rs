//! From rows in the encoding of keys back to columns. Bolts keep whole rows in that encoding too.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullBufferBuilder, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Int64Type;
use isobar_types::{Layout, Type, column};

use crate::keys::decode;

const MATCHES: &str = "invariant: a row matches its types";

/// The columns of `rows` that are `wanted`.
pub fn decode_rows(kinds: &[Type], wanted: impl Fn(usize) -> bool, mut rows: Vec<&[u8]>) -> Vec<ArrayRef> {
    let used = (0..kinds.len()).rfind(|at| wanted(*at)).map_or(0, |last| last + 1);
    let column = |(at, kind): (usize, &Type)| match (kind.layout(), wanted(at)) {
        (Layout::Integer, true) => Some(integers(&mut rows)),
        (Layout::Text, true) => Some(texts(&mut rows)),
        (_, true) => Some(column::build(kind, rows.iter_mut().map(|row| decode(kind, row).expect(MATCHES)))),
        (layout, false) => {
            for row in &mut rows {
                skip(kind, layout, row);
            }
            None
        }
    };
    kinds[..used].iter().enumerate().filter_map(column).collect()
}

/// Moves past the next value, which is of this type and layout.
#[inline]
fn skip(kind: &Type, layout: Layout, row: &mut &[u8]) {
    match layout {
        Layout::Integer => _ = next_integer(row),
        Layout::Text => _ = next_text(row),
        _ => _ = decode(kind, row),
    }
}

/// The first `N` bytes of the next value, unless it is NULL.
#[inline]
fn next<const N: usize>(row: &mut &[u8]) -> Option<[u8; N]> {
    let is_present = *row.split_off_first().expect(MATCHES) != 0;
    is_present.then(|| row.split_off(..N).and_then(|bits| bits.try_into().ok()).expect(MATCHES))
}

#[inline]
fn next_integer(row: &mut &[u8]) -> Option<i64> {
    next(row).map(i64::from_le_bytes)
}

#[inline]
fn next_text<'a>(row: &mut &'a [u8]) -> Option<&'a [u8]> {
    next(row).map(|length| row.split_off(..u32::from_le_bytes(length) as usize).expect(MATCHES))
}

fn integers(rows: &mut [&[u8]]) -> ArrayRef {
    Arc::new(column::primitives::<Int64Type>(rows.iter_mut().map(next_integer)))
}

fn texts(rows: &mut [&[u8]]) -> ArrayRef {
    let texts: Vec<_> = rows.iter_mut().map(next_text).collect();
    let offsets = OffsetBuffer::<i32>::from_lengths(texts.iter().map(|text| text.map_or(0, <[u8]>::len)));
    let mut bytes = Vec::with_capacity(offsets[texts.len()] as usize);
    let mut nulls = NullBufferBuilder::new(texts.len());
    for text in texts {
        nulls.append(text.is_some());
        bytes.extend_from_slice(text.unwrap_or_default());
    }
    Arc::new(StringArray::new(offsets, bytes.into(), nulls.finish()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Keys;
    use isobar_types::Value;

    #[test]
    fn any_choice_of_columns_comes_back_as_it_was() {
        let kinds = [Type::String, Type::Int, Type::Array(Type::Double.into()), Type::String];
        let rows =
            [vec!["é".into(), 7.into(), Value::List(vec![0.5.into()]), "".into()], vec![Value::Null; 4]];
        let columns =
            Vec::from_iter((0..4).map(|at| column::build(&kinds[at], rows.iter().map(|row| &row[at]))));
        let encoded = Keys::encode(&columns, 2);
        for choice in 0..16 {
            let wanted = |at: usize| choice >> at & 1 == 1;
            let decoded = decode_rows(&kinds, wanted, vec![encoded.get(0).bytes, encoded.get(1).bytes]);
            assert_eq!(
                decoded,
                Vec::from_iter((0..4).filter(|at| wanted(*at)).map(|at| columns[at].clone()))
            );
        }
    }
}
