//! A message's bytes as numbered fields, and back. Going by the library's dynamic messages takes several times as long.

use protox::prost::encoding::{self, DecodeContext, WireType, decode_key, decode_varint, encode_varint};
use protox::prost_reflect::Kind;

/// Why bytes are not a message of some type.
#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error(transparent)]
    Library(#[from] protox::prost::DecodeError),
    #[error("it is cut short")]
    CutShort,
    #[error("a field has another type than the schema gives it")]
    WrongType,
    #[error("a string is not UTF-8")]
    NotUtf8,
}

/// One value before its type is known.
#[derive(Clone, Copy)]
pub enum Raw<'a> {
    Number(WireType, u64),
    Bytes(&'a [u8]),
    /// The zero or the empty value of any type.
    Absent,
}

/// One occurrence of a field.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    number: u32,
    /// Its place in the message.
    pub order: usize,
    pub raw: Raw<'a>,
}

/// All the fields of a message, by their numbers.
pub struct Fields<'a>(Vec<Entry<'a>>);

impl<'a> Fields<'a> {
    /// A message that comes in several parts has the fields of them all.
    pub fn parse(parts: impl IntoIterator<Item = Raw<'a>>) -> Result<Self, WireError> {
        let mut entries = Vec::with_capacity(16);
        for part in parts {
            let mut bytes = part.bytes()?;
            while !bytes.is_empty() {
                match decode_key(&mut bytes)? {
                    (number, group @ (WireType::StartGroup | WireType::EndGroup)) => {
                        encoding::skip_field(group, number, &mut bytes, DecodeContext::default())?;
                    }
                    (number, wire) => {
                        entries.push(Entry {
                            number,
                            order: entries.len(),
                            raw: Raw::take(wire, &mut bytes)?,
                        });
                    }
                }
            }
        }
        entries.sort_by_key(|entry| entry.number);
        Ok(Self(entries))
    }

    /// In their order.
    pub fn all(&self, number: u32) -> &[Entry<'a>] {
        let rest = &self.0[self.0.partition_point(|entry| entry.number < number)..];
        &rest[..rest.iter().take_while(|entry| entry.number == number).count()]
    }

    /// The one that counts for a scalar.
    pub fn last(&self, number: u32) -> Raw<'a> {
        self.all(number).last().map_or(Raw::Absent, |entry| entry.raw)
    }
}

impl<'a> Raw<'a> {
    pub fn take(wire: WireType, bytes: &mut &'a [u8]) -> Result<Self, WireError> {
        let length = match wire {
            WireType::Varint => return Ok(Self::Number(wire, decode_varint(bytes)?)),
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            _ => decode_varint(bytes)? as usize,
        };
        let own = bytes.split_off(..length).ok_or(WireError::CutShort)?;
        Ok(match wire {
            WireType::LengthDelimited => Self::Bytes(own),
            _ => Self::Number(wire, own.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte))),
        })
    }

    pub fn bytes(self) -> Result<&'a [u8], WireError> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Absent => Ok(&[]),
            Self::Number(..) => Err(WireError::WrongType),
        }
    }

    pub fn bits(self, kind: &Kind) -> Result<u64, WireError> {
        match self {
            Self::Number(wire, bits) if wire == kind.wire_type() => Ok(bits),
            Self::Absent => Ok(0),
            _ => Err(WireError::WrongType),
        }
    }

    pub fn integer(self, kind: &Kind) -> Result<i128, WireError> {
        let bits = self.bits(kind)?;
        let unzigzag = |bits: u64| (bits >> 1) as i64 ^ -((bits & 1) as i64);
        Ok(match kind {
            Kind::Uint32 | Kind::Fixed32 => (bits as u32).into(),
            Kind::Uint64 | Kind::Fixed64 => bits.into(),
            Kind::Sint32 => unzigzag((bits as u32).into()).into(),
            Kind::Sint64 => unzigzag(bits).into(),
            Kind::Int64 | Kind::Sfixed64 => (bits as i64).into(),
            _ => (bits as i32).into(),
        })
    }

    /// `None` if the number is out of the kind's range.
    pub fn of_integer(kind: &Kind, number: i128) -> Option<Self> {
        let signed: i64 = match kind {
            Kind::Uint32 | Kind::Fixed32 => u32::try_from(number).ok()?.into(),
            Kind::Uint64 | Kind::Fixed64 => u64::try_from(number).ok()? as i64,
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => number.try_into().ok()?,
            _ => i32::try_from(number).ok()?.into(),
        };
        let bits =
            if matches!(kind, Kind::Sint32 | Kind::Sint64) { signed << 1 ^ signed >> 63 } else { signed };
        Some(Self::Number(kind.wire_type(), bits as u64))
    }

    /// Whether a field that cannot be absent leaves it out.
    pub fn is_zero(self) -> bool {
        matches!(self, Self::Number(_, 0) | Self::Bytes([]) | Self::Absent)
    }

    /// Without a key, as in a packed field.
    pub fn put_bare(self, out: &mut Vec<u8>) {
        match self {
            Self::Number(WireType::ThirtyTwoBit, bits) => out.extend((bits as u32).to_le_bytes()),
            Self::Number(WireType::SixtyFourBit, bits) => out.extend(bits.to_le_bytes()),
            Self::Number(_, bits) => encode_varint(bits, out),
            Self::Bytes(bytes) => {
                encode_varint(bytes.len() as u64, out);
                out.extend_from_slice(bytes);
            }
            Self::Absent => {}
        }
    }

    pub fn put(self, number: u32, out: &mut Vec<u8>) {
        match self {
            Self::Number(wire, _) => encoding::encode_key(number, wire, out),
            Self::Bytes(_) => encoding::encode_key(number, WireType::LengthDelimited, out),
            Self::Absent => {}
        }
        self.put_bare(out);
    }
}

/// Adds a field whose bytes `fill` adds.
pub fn put_delimited<E>(
    number: u32,
    out: &mut Vec<u8>,
    fill: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    encoding::encode_key(number, WireType::LengthDelimited, out);
    let start = out.len();
    fill(out)?;
    let length = out.len() - start;
    encode_varint(length as u64, out);
    out[start..].rotate_left(length);
    Ok(())
}
