//! `ORDER BY` as bytes: rows sort as their encoded keys do. Stored state holds these, so the encoding is fixed.

use serde::{Deserialize, Serialize};

use crate::Value;

/// One term of an `ORDER BY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortKey {
    /// The position of the column to sort by.
    pub column: usize,
    /// Whether the highest value comes first.
    pub descending: bool,
    /// Whether NULL comes before every value, whichever the direction.
    pub nulls_first: bool,
}

impl SortKey {
    /// Appends the value's bytes. No value's bytes start with another's, so several keys can follow one another.
    #[inline]
    pub fn write(self, value: &Value, out: &mut Vec<u8>) {
        if value.is_null() {
            return out.push(if self.nulls_first { 0 } else { u8::MAX });
        }
        let start = out.len();
        write_ascending(value, out);
        if self.descending {
            for byte in &mut out[start..] {
                *byte = !*byte;
            }
        }
    }
}

fn write_ascending(value: &Value, out: &mut Vec<u8>) {
    out.push(if value.is_null() { 1 } else { 2 });
    match value {
        Value::Null => {}
        Value::Boolean(truth) => out.push(u8::from(*truth)),
        Value::Integer(number) => out.extend((number ^ i64::MIN).to_be_bytes()),
        Value::Decimal(digits) => out.extend((digits ^ i128::MIN).to_be_bytes()),
        Value::Float(number) => {
            let bits = (if number.is_nan() { f64::NAN } else { number + 0.0 }).to_bits() as i64;
            out.extend((if bits < 0 { !bits } else { bits ^ i64::MIN }).to_be_bytes());
        }
        Value::Text(_) | Value::Bytes(_) => {
            for byte in value.bytes().unwrap_or_default() {
                out.push(*byte);
                // Two zeros end the value, so a zero inside it is escaped.
                if *byte == 0 {
                    out.push(1);
                }
            }
            out.extend([0, 0]);
        }
        Value::List(items) => {
            for item in items {
                write_ascending(item, out);
            }
            out.push(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_sort_as_their_values_do() {
        let list = |items: &[i64]| Value::List(items.iter().map(|item| (*item).into()).collect());
        let ascending: [Vec<Value>; 4] = [
            [i64::MIN, -1, 0, 256].map(Value::from).into(),
            [f64::NEG_INFINITY, -2.0, -0.5, 0.0, 3.0, f64::NAN].map(Value::from).into(),
            ["", "\0", "\0\0", "a", "a\0", "ab", "é"].map(Value::from).into(),
            vec![list(&[]), list(&[1]), list(&[1, -5]), list(&[2])],
        ];
        for (mut values, descending) in
            ascending.iter().flat_map(|values| [(values.clone(), false), (values.clone(), true)])
        {
            if descending {
                values.reverse();
            }
            values.push(Value::Null);
            let encode = |value| {
                let mut bytes = Vec::new();
                SortKey { column: 0, descending, nulls_first: false }.write(value, &mut bytes);
                bytes
            };
            assert!(values.iter().map(encode).is_sorted_by(|a, b| a < b && !b.starts_with(a)), "{values:?}");
        }
    }
}
