//! The stored form of a value, in operators' state and in plans.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Value;

#[derive(Serialize, Deserialize)]
#[serde(remote = "Value")]
enum StoredValue<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(#[serde(with = "float_bits")] f64),
    Decimal(#[serde(with = "halves")] i128),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    List(Vec<Value<'a>>),
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        StoredValue::serialize(self, out)
    }
}

impl<'de> Deserialize<'de> for Value<'_> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        StoredValue::deserialize(input)
    }
}

/// Plans are JSON, which has no NaN or infinity.
mod float_bits {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &f64, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_u64(value.to_bits())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
        u64::deserialize(input).map(f64::from_bits)
    }
}

/// Plans are JSON, whose numbers end at 64 bits.
mod halves {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(value: &i128, out: S) -> Result<S::Ok, S::Error> {
        ((value >> 64) as i64, *value as u64).serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<i128, D::Error> {
        <(i64, u64)>::deserialize(input).map(|(high, low)| i128::from(high) << 64 | i128::from(low))
    }
}
