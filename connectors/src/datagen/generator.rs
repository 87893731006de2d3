//! Makes up the values of one column: a sequence, or random ones within the bounds that its options give.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use isobar_types::time::{self, DAY};
use isobar_types::{Layout, Type, Value, column, decimal, text};
use rand::distr::Uniform;
use rand::prelude::*;
use serde::{Deserialize, Serialize};

use super::options;
use crate::format::times::NANOS_PER_MICRO;
use crate::{Options, Planned};

/// Flink's default lengths: of text and bytes, and of arrays and maps.
const TEXT_LENGTH: usize = 100;
const COLLECTION_LENGTH: usize = 3;
/// Two floats within this bound have a distance that is a float too, as drawing between them needs.
const MAX_FLOAT_BOUND: f64 = 1e300;

/// For a column, or a part of one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Generator {
    kind: Type,
    null_rate: f64,
    draw: Draw,
}

/// How a value that is not NULL is chosen.
#[derive(Clone, Serialize, Deserialize)]
enum Draw {
    Sequence {
        start: i64,
        end: i64,
    },
    Between(Value<'static>, Value<'static>),
    #[serde(rename = "Coin")]
    Boolean,
    Text {
        length: usize,
        varying: bool,
    },
    /// The present, less up to this many microseconds.
    Recent(i64),
    /// A row's fields, or an array's or a map's elements.
    Parts(Vec<Generator>),
}

impl Generator {
    /// Of its shortest sequence.
    pub fn length(&self) -> Option<u64> {
        match &self.draw {
            Draw::Sequence { start, end } => Some(end.abs_diff(*start).saturating_add(1)),
            Draw::Parts(parts) => parts.iter().filter_map(Self::length).min(),
            _ => None,
        }
    }

    /// For the column, or the part of one, that options call `name`.
    pub fn new(kind: &Type, name: &str, options: &mut Options) -> Planned<Self> {
        options.naming(name, |options| {
            let null_rate = options.value(&options::NULL_RATE)?;
            let can_count = kind.is_numeric() || *kind == Type::String;
            let is_sequence = |text: &str| match text {
                "random" => Some(false),
                "sequence" if can_count => Some(true),
                _ => None,
            };
            let draw = match options.get_as(
                &options::KIND,
                "'random', or 'sequence' for numbers and text",
                is_sequence,
            )? {
                Some(true) => Self::sequence(kind, options)?,
                _ => Self::random(kind, name, options)?,
            };
            Ok(Self { kind: kind.clone(), null_rate, draw })
        })
    }

    fn sequence(kind: &Type, options: &mut Options) -> Planned<Draw> {
        let whole = if kind.is_integer() { kind } else { &Type::BigInt };
        let mut bound = |option| {
            let bound = options
                .get_as(option, &format!("of type {whole}"), |text| text::parse_integer(whole, text))?;
            bound.ok_or_else(|| options.missing(option))
        };
        let start = bound(&options::START)?;
        let end = bound(&options::END)?;
        if end < start {
            let key = options.key(&options::END);
            return Err(options.error(&options::END, format!("'{key}' must not be below the start")));
        }
        Ok(Draw::Sequence { start, end })
    }

    fn random(kind: &Type, name: &str, options: &mut Options) -> Planned<Draw> {
        let key = |part: &str| format!("{name}.{part}");
        let length = |options: &mut Options, default| Ok(options.get(&options::LENGTH)?.unwrap_or(default));
        Ok(match kind {
            Type::Null | Type::Boolean => Draw::Boolean,
            Type::String | Type::Bytes => Draw::Text {
                length: length(options, TEXT_LENGTH)?,
                varying: options.value(&options::VARIES)?,
            },
            Type::Row(fields) => Draw::Parts(
                fields
                    .iter()
                    .map(|field| Self::new(&field.kind, &key(&field.name), options))
                    .collect::<Planned<_>>()?,
            ),
            Type::Array(element) => Draw::Parts(vec![
                Self::new(element, &key("element"), options)?;
                length(options, COLLECTION_LENGTH)?
            ]),
            Type::Map(..) => {
                Draw::Parts(vec![
                    Self::new(&kind.element().unwrap_or(Type::Null), name, options)?;
                    length(options, COLLECTION_LENGTH)?
                ])
            }
            _ if kind.is_temporal() => Draw::Recent(options.value(&options::MAX_PAST)?.as_micros() as i64),
            _ => Self::between(kind, options)?,
        })
    }

    /// For a number.
    fn between(kind: &Type, options: &mut Options) -> Planned<Draw> {
        let (lowest, highest) = match (kind, kind.bits().unwrap_or(32)) {
            (Type::Decimal(precision, _), _) => {
                (0_i128.into(), (decimal::power_of_ten(*precision) - 1).into())
            }
            (Type::Float | Type::Double, _) => (0.0.into(), f64::from(f32::MAX).into()),
            (_, bits) => ((i64::MIN >> (64 - bits)).into(), (i64::MAX >> (64 - bits)).into()),
        };
        let is_drawable = |value: &Value| value.float().is_none_or(|float| float.abs() < MAX_FLOAT_BOUND);
        let number = |given: &str| text::parse(kind, given).filter(is_drawable).map(Value::into_owned);
        let expected = format!("of type {kind}");
        let min = options.get_as(&options::MIN, &expected, number)?.unwrap_or(lowest);
        let max = options.get_as(&options::MAX, &expected, number)?.unwrap_or(highest);
        if min <= max {
            return Ok(Draw::Between(min, max));
        }
        let key = options.key(&options::MAX);
        Err(options.error(&options::MAX, format!("'{key}' must not be below the minimum")))
    }

    /// The values of the rows with these numbers. `now` is in microseconds since 1970.
    pub fn column(&self, rows: Range<u64>, now: i64, random: &mut SmallRng) -> ArrayRef {
        match (&self.draw, self.null_rate > 0.0) {
            (Draw::Between(Value::Integer(min), Value::Integer(max)), false) => {
                let range = Uniform::new_inclusive(min, max).expect("invariant: the bounds are in order");
                Arc::new(Int64Array::from(Vec::from_iter(rows.map(|_| range.sample(random)))))
            }
            (Draw::Recent(0), false) => {
                column::repeat(&self.kind, &self.value(rows.start, now, random), rows.count())
            }
            _ => column::build(&self.kind, rows.map(|row| self.value(row, now, random))),
        }
    }

    fn value(&self, row: u64, now: i64, random: &mut SmallRng) -> Value<'static> {
        if self.null_rate > 0.0 && random.random_bool(self.null_rate) {
            return Value::Null;
        }
        match &self.draw {
            Draw::Sequence { start, .. } => match (start.wrapping_add_unsigned(row), self.kind.layout()) {
                (number, Layout::Integer) => number.into(),
                (number, _) => text::parse(&self.kind, &number.to_string()).map(Value::into_owned).into(),
            },
            Draw::Between(Value::Integer(min), Value::Integer(max)) => {
                random.random_range(*min..=*max).into()
            }
            Draw::Between(Value::Float(min), Value::Float(max)) => {
                self.kind.narrow(random.random_range(*min..=*max)).into()
            }
            Draw::Between(min, max) => {
                min.digits().zip(max.digits()).map(|(min, max)| random.random_range(min..=max)).into()
            }
            Draw::Boolean => random.random::<bool>().into(),
            Draw::Text { length, varying } => {
                let length = if *varying { random.random_range(1..=*length) } else { *length };
                (0..length)
                    .filter_map(|_| char::from_digit(random.random_range(0..16), 16))
                    .collect::<String>()
                    .into()
            }
            Draw::Recent(past) => match (now - random.random_range(0..=*past), &self.kind) {
                (micros, Type::Timestamp(_)) => {
                    self.kind.time_at(i128::from(micros) * NANOS_PER_MICRO).into()
                }
                (micros, Type::Time(precision)) => time::truncate(micros % DAY, *precision).into(),
                (micros, _) => (micros / DAY * DAY).into(),
            },
            Draw::Parts(parts) => {
                Value::List(parts.iter().map(|part| part.value(row, now, random)).collect())
            }
        }
    }
}
