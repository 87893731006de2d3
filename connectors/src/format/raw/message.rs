//! `raw` in a message: its bytes are the one column's value.

use isobar_dataflow::{BadRowPolicy, Batch, Result, TableSpec};
use isobar_types::option_type::OptionType;
use isobar_types::{Field, Layout, Type, Value, column};
use serde::{Deserialize, Serialize};

use crate::format::Payloads;
use crate::format::cells::{Problems, Records};
use crate::format::options::{FORMAT, bad_row_policy};
use crate::{Options, Planned, option};

/// The one column of a table in `raw`, and how a number's bytes are ordered.
#[derive(Serialize, Deserialize)]
pub struct RawMessage {
    column: Field,
    is_wanted: bool,
    little_endian: bool,
    #[serde(rename = "leniency")]
    pub bad_row_policy: BadRowPolicy,
}

const CHARSETS: OptionType<()> = OptionType::OneOf(&[("UTF-8", ())]);
const BYTE_ORDERS: OptionType<bool> = OptionType::OneOf(&[("big-endian", false), ("little-endian", true)]);

crate::options! {
    pub fn own_options;
    /// The encoding of a message's text.
    CHARSET: () = option("raw.charset", CHARSETS).default("UTF-8");
    /// The order of the bytes of a message's number.
    LITTLE_ENDIAN: bool = option("raw.endianness", BYTE_ORDERS).default("big-endian");
}

impl RawMessage {
    pub fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<Self> {
        let column = match &table.columns[..] {
            [only]
                if width(&only.kind).is_some()
                    || matches!(only.kind.layout(), Layout::Text | Layout::Bytes) =>
            {
                only
            }
            _ => {
                let message =
                    "the format 'raw' takes one column: text, bytes, a boolean, an integer or a float";
                return Err(options.error(&FORMAT, message));
            }
        };
        options.get(&CHARSET)?;
        Ok(Self {
            column: column.clone(),
            is_wanted: !wanted.is_empty(),
            little_endian: options.value(&LITTLE_ENDIAN)?,
            bad_row_policy: bad_row_policy(options)?,
        })
    }

    pub fn decode(&self, payloads: &Payloads) -> Result<Records> {
        let Field { name, kind } = &self.column;
        let mut problems = Problems::new();
        let values = payloads.iter().enumerate().map(|(message, payload)| {
            payload.map_or(Some(Value::Null), |bytes| self.value(bytes)).unwrap_or_else(|| {
                let expected =
                    width(kind).map_or("UTF-8 text".into(), |width| format!("the {width} bytes of a {kind}"));
                problems.insert(message as u32, format!(", column `{name}`: the message is not {expected}"));
                Value::Null
            })
        });
        let columns = Vec::from_iter(self.is_wanted.then(|| column::build(kind, values)));
        Records::keeping_good(Batch::new(columns, payloads.places.len()), problems, Default::default())
    }

    fn value<'a>(&self, bytes: &'a [u8]) -> Option<Value<'a>> {
        let kind = &self.column.kind;
        let Some(width) = width(kind) else {
            return if *kind == Type::Bytes {
                Some(Value::Bytes(bytes.into()))
            } else {
                str::from_utf8(bytes).ok().map(Into::into)
            };
        };
        let push = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bits =
            if self.little_endian { bytes.iter().rev().fold(0, push) } else { bytes.iter().fold(0, push) };
        (bytes.len() == width).then(|| match kind {
            Type::Boolean => (bits != 0).into(),
            Type::Float => f64::from(f32::from_bits(bits as u32)).into(),
            Type::Double => f64::from_bits(bits).into(),
            _ => kind.wrap(bits as i64).into(),
        })
    }

    pub fn encode(&self, value: &Value) -> Option<Vec<u8>> {
        let bits = match (value, &self.column.kind) {
            (Value::Boolean(flag), _) => u64::from(*flag),
            (Value::Integer(number), _) => *number as u64,
            (Value::Float(number), Type::Float) => (*number as f32).to_bits().into(),
            (Value::Float(number), _) => number.to_bits(),
            _ => return value.bytes().map(<[u8]>::to_vec),
        };
        let mut bytes = bits.to_le_bytes()[..width(&self.column.kind)?].to_vec();
        if !self.little_endian {
            bytes.reverse();
        }
        Some(bytes)
    }
}

/// In bytes, of a type that has a fixed one.
fn width(kind: &Type) -> Option<usize> {
    match kind {
        Type::Boolean => Some(1),
        Type::Float => Some(4),
        Type::Double => Some(8),
        _ => kind.bits().map(|bits| bits as usize / 8),
    }
}
