//! A spout that makes rows up, with the options of Flink's `datagen`.

mod options;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use isobar_dataflow::{
    Batch, Bookmark, Chunk, Operator, Pace, Reading, Registry, Result, SourcePlan, Spout, TableSpec, Wake,
};
use isobar_security::Sandbox;
use isobar_types::time::{self, DAY};
use isobar_types::{Layout, Type, Value, column, decimal, text};
use rand::distr::Uniform;
use rand::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Connector, OptionSpec, Options, PlanSource, Planned};

pub const KIND: &str = "datagen";

/// `datagen`.
pub struct DatagenConnector;

impl Connector for DatagenConnector {
    fn name(&self) -> &'static str {
        KIND
    }

    fn options(&self) -> Vec<OptionSpec> {
        options::all()
    }

    fn register(&self, registry: &mut Registry, _: Option<&Sandbox>) {
        registry.add_spout(KIND, Ok::<Datagen, _>);
    }

    fn source(&self) -> Option<PlanSource> {
        Some(plan)
    }
}

fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let rate = options.value(&options::ROWS_PER_SECOND)?;
    let generator = |column: &isobar_types::Field| Generator::new(&column.kind, &column.name, options);
    let generators = table.columns.iter().map(generator).collect::<Planned<Vec<_>>>()?;
    let lengths = generators.iter().filter_map(Generator::length);
    let rows = lengths.chain(options.get(&options::ROWS)?).min();
    let datagen =
        Datagen { columns: wanted.iter().map(|at| generators[*at].clone()).collect(), rate, rows, made: 0 };
    Ok(SourcePlan {
        operator: Operator::new(KIND, &datagen),
        description: format!("generate {rate} rows a second"),
        identity: KIND.into(),
        bounded: rows.is_some(),
        backlogged: false,
        exclusive: None,
    })
}

#[derive(Serialize, Deserialize)]
pub struct Datagen {
    columns: Arc<[Generator]>,
    rate: u64,
    /// It ends after this many, which is also where its shortest sequence ends.
    rows: Option<u64>,
    made: u64,
}

impl Spout for Datagen {
    fn read(&mut self, rows: usize, _: &Wake) -> Result<Reading> {
        let numbers = self.made..(self.made + rows as u64).min(self.rows.unwrap_or(u64::MAX));
        if numbers.is_empty() {
            return Ok(Reading::Ended);
        }
        self.made = numbers.end;
        let (columns, now) = (self.columns.clone(), time::now());
        Ok(Reading::Chunk(Box::new(move || {
            let random = &mut SmallRng::from_rng(&mut rand::rng());
            let column = |it: &Generator| it.column(numbers.clone(), now, random);
            let batch = Batch::new(columns.iter().map(column).collect(), numbers.clone().count());
            Ok(Chunk::generated(batch).starting_at(&numbers.start))
        })))
    }

    /// Sequences go on exactly. Random values are drawn anew, and no committed output had the old ones.
    fn seek(&mut self, bookmark: &Bookmark) -> Result<()> {
        bookmark.read().map(|made| self.made = made)
    }

    fn pace(&self) -> Option<Pace> {
        Some(Pace::steady(self.rate as f64))
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Generator {
    kind: Type,
    null_rate: f64,
    draw: Draw,
}

#[derive(Clone, Serialize, Deserialize)]
enum Draw {
    Sequence {
        start: i64,
        end: i64,
    },
    Between(Value<'static>, Value<'static>),
    Coin,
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
    fn length(&self) -> Option<u64> {
        match &self.draw {
            Draw::Sequence { start, end } => Some(end.abs_diff(*start).saturating_add(1)),
            Draw::Parts(parts) => parts.iter().filter_map(Self::length).min(),
            _ => None,
        }
    }

    /// For the column, or the part of one, that options call `name`.
    fn new(kind: &Type, name: &str, options: &mut Options) -> Planned<Self> {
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
            Type::Null | Type::Boolean => Draw::Coin,
            Type::String | Type::Bytes => {
                Draw::Text { length: length(options, 100)?, varying: options.value(&options::VARIES)? }
            }
            Type::Row(fields) => Draw::Parts(
                fields
                    .iter()
                    .map(|it| Self::new(&it.kind, &key(&it.name), options))
                    .collect::<Planned<_>>()?,
            ),
            Type::Array(element) => {
                Draw::Parts(vec![Self::new(element, &key("element"), options)?; length(options, 3)?])
            }
            Type::Map(..) => {
                Draw::Parts(vec![
                    Self::new(&kind.element().unwrap_or(Type::Null), name, options)?;
                    length(options, 3)?
                ])
            }
            _ if kind.is_temporal() => Draw::Recent(options.value(&options::MAX_PAST)?.as_micros() as i64),
            _ => {
                let (lowest, highest) = match (kind, kind.bits().unwrap_or(32)) {
                    (Type::Decimal(precision, _), _) => {
                        (0_i128.into(), (decimal::power_of_ten(*precision) - 1).into())
                    }
                    (Type::Float | Type::Double, _) => (0.0.into(), f64::from(f32::MAX).into()),
                    (_, bits) => ((i64::MIN >> (64 - bits)).into(), (i64::MAX >> (64 - bits)).into()),
                };
                let number = |it: &str| {
                    text::parse(kind, it)
                        .filter(|it| it.float().is_none_or(|it| it.abs() < 1e300))
                        .map(Value::into_owned)
                };
                let mut bound = |option, default| {
                    Ok(options.get_as(option, &format!("of type {kind}"), number)?.unwrap_or(default))
                };
                match (bound(&options::MIN, lowest)?, bound(&options::MAX, highest)?) {
                    (min, max) if min <= max => Draw::Between(min, max),
                    _ => {
                        return Err(options.error(
                            &options::MAX,
                            format!("'{}' must not be below the minimum", options.key(&options::MAX)),
                        ));
                    }
                }
            }
        })
    }

    fn column(&self, rows: Range<u64>, now: i64, random: &mut SmallRng) -> ArrayRef {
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
            Draw::Coin => random.random::<bool>().into(),
            Draw::Text { length, varying } => {
                let length = if *varying { random.random_range(1..=*length) } else { *length };
                (0..length)
                    .filter_map(|_| char::from_digit(random.random_range(0..16), 16))
                    .collect::<String>()
                    .into()
            }
            Draw::Recent(past) => match (now - random.random_range(0..=*past), &self.kind) {
                (micros, Type::Timestamp(_)) => self.kind.time_at(i128::from(micros) * 1000).into(),
                (micros, Type::Time(precision)) => time::truncate(micros % DAY, *precision).into(),
                (micros, _) => (micros / DAY * DAY).into(),
            },
            Draw::Parts(parts) => {
                Value::List(parts.iter().map(|part| part.value(row, now, random)).collect())
            }
        }
    }
}
