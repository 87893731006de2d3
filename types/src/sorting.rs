//! `ORDER BY` as bytes: rows sort as their encoded keys do. Stored state holds these, so the encoding is fixed.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::Value;
use crate::column::{ColumnReader, ColumnValues};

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

    /// The order of the bytes of two rows of a column.
    #[inline]
    pub fn compare(self, column: &ColumnReader, one: usize, other: usize) -> Ordering {
        let ascending = match column.values {
            _ if column.is_null(one) || column.is_null(other) => {
                return self.compare_bytes(column, one, other);
            }
            ColumnValues::Integers(numbers) => numbers[one].cmp(&numbers[other]),
            ColumnValues::Decimals(digits) => digits[one].cmp(&digits[other]),
            ColumnValues::Floats(numbers) => float_order(numbers[one]).cmp(&float_order(numbers[other])),
            ColumnValues::Texts(_) | ColumnValues::Coded(..) => column.text(one).cmp(column.text(other)),
            ColumnValues::Other(_) => return self.compare_bytes(column, one, other),
        };
        if self.descending { ascending.reverse() } else { ascending }
    }

    fn compare_bytes(self, column: &ColumnReader, one: usize, other: usize) -> Ordering {
        let nulls_first = column.is_null(other).cmp(&column.is_null(one));
        if column.is_null(one) || column.is_null(other) {
            return if self.nulls_first { nulls_first } else { nulls_first.reverse() };
        }
        let [one, other] = [one, other].map(|row| {
            let mut bytes = Vec::new();
            self.write(&column.get(row), &mut bytes);
            bytes
        });
        one.cmp(&other)
    }
}

#[inline]
fn write_ascending(value: &Value, out: &mut Vec<u8>) {
    out.push(if value.is_null() { 1 } else { 2 });
    match value {
        Value::Null => {}
        Value::Boolean(truth) => out.push(u8::from(*truth)),
        Value::Integer(number) => out.extend((number ^ i64::MIN).to_be_bytes()),
        Value::Decimal(digits) => out.extend((digits ^ i128::MIN).to_be_bytes()),
        Value::Float(number) => out.extend(float_order(*number).to_be_bytes()),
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
        Value::List(items) => write_list(items, out),
    }
}

/// Rises with the number. The two zeros are equal, and NaN is highest.
#[inline]
fn float_order(number: f64) -> u64 {
    let bits = (if number.is_nan() { f64::NAN } else { number + 0.0 }).to_bits() as i64;
    (if bits < 0 { !bits } else { bits ^ i64::MIN }) as u64
}

fn write_list(items: &[Value], out: &mut Vec<u8>) {
    for item in items {
        write_ascending(item, out);
    }
    out.push(0);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Type, column};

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

            let kind = match values[0] {
                Value::Integer(_) => Type::BigInt,
                Value::Float(_) => Type::Double,
                Value::Text(_) => Type::String,
                _ => Type::Array(Type::BigInt.into()),
            };
            let column = column::build(&kind, values.iter());
            let key = SortKey { column: 0, descending, nulls_first: false };
            for one in 0..values.len() {
                for other in 0..values.len() {
                    assert_eq!(key.compare(&ColumnReader::new(&column), one, other), one.cmp(&other));
                }
            }
        }
    }
}
