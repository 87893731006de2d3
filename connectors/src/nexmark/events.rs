//! What is in each Nexmark event. Of every so many, the first are people, the next auctions and the rest
//! bids.

use std::sync::LazyLock;

use FieldType::{Number, Text, Time};
use isobar_types::{Field, Type, Value, time};
use rand::prelude::*;
use serde::{Deserialize, Serialize};

use super::options::{
    AUCTION_BYTES, AUCTIONS, BID_BYTES, BIDS, HOT_AUCTIONS, HOT_BIDDERS, HOT_SELLERS, PERSON_BYTES, PERSONS,
};
use crate::{Options, Planned};

/// These are the numbers of the benchmark's own generator.
const FIRST_ID: i64 = 1000;
/// Among this many people or auctions, the first is the hot one.
const HOT_AMONG: i64 = 100;
const ACTIVE_PEOPLE: i64 = 1000;
const OPEN_AUCTIONS: i64 = 100;
/// An event may name a person or an auction that is this many still to come.
const LEAD: i64 = 10;
const CHANNELS: i64 = 10_000;
const MAX_EVENT_BYTES: u64 = 20_000;

const PERSON: usize = 0;
const AUCTION: usize = 1;
const BID: usize = 2;
const KINDS: [&str; 3] = ["person", "auction", "bid"];
/// The fields of each kind.
const FIELDS: [&[(&str, FieldType)]; 3] = [
    &[
        ("id", Number),
        ("name", Text),
        ("emailAddress", Text),
        ("creditCard", Text),
        ("city", Text),
        ("state", Text),
        ("dateTime", Time),
        ("extra", Text),
    ],
    &[
        ("id", Number),
        ("itemName", Text),
        ("description", Text),
        ("initialBid", Number),
        ("reserve", Number),
        ("dateTime", Time),
        ("expires", Time),
        ("seller", Number),
        ("category", Number),
        ("extra", Text),
    ],
    &[
        ("auction", Number),
        ("bidder", Number),
        ("price", Number),
        ("channel", Text),
        ("url", Text),
        ("dateTime", Time),
        ("extra", Text),
    ],
];
/// About how many bytes each kind has without its `extra`.
const UNPADDED_BYTES: [u64; 3] = [64, 108, 32];
const CITIES: [&str; 10] = [
    "Phoenix",
    "Los Angeles",
    "San Francisco",
    "Boise",
    "Portland",
    "Bend",
    "Redmond",
    "Seattle",
    "Kent",
    "Cheyenne",
];
const STATES: [&str; 6] = ["AZ", "CA", "ID", "OR", "WA", "WY"];
const HOT_CHANNELS: [&str; 4] = ["Google", "Facebook", "Baidu", "Apple"];

/// Text is cut from this, which is faster than drawing each letter.
static LETTERS: LazyLock<String> = LazyLock::new(|| {
    let mut random = SmallRng::seed_from_u64(0);
    (0..1 << 16).map(|_| char::from(random.random_range(b'a'..=b'z'))).collect()
});

#[derive(Clone, Copy)]
enum FieldType {
    Number,
    Text,
    Time,
}

impl FieldType {
    fn fits(self, declared: &Type) -> bool {
        matches!(
            (self, declared),
            (Number, Type::BigInt) | (Text, Type::String) | (Time, Type::Timestamp(3..=6))
        )
    }

    fn sql(self) -> &'static str {
        match self {
            Number => "BIGINT",
            Text => "STRING",
            Time => "TIMESTAMP(3)",
        }
    }
}

/// A table declares something that the events do not have.
#[derive(Debug, thiserror::Error)]
pub enum ColumnError {
    #[error(
        "nexmark has event_type INT and the ROWs person, auction and bid, and no `{}` {}",
        .0.name,
        .0.kind
    )]
    UnknownColumn(Field),
    #[error("nexmark's {event} has no `{}` {}; choose from {known}", .field.name, .field.kind)]
    UnknownField { event: &'static str, field: Field, known: String },
}

/// What one of a table's columns holds.
#[derive(Clone, Serialize, Deserialize)]
pub enum Column {
    EventType,
    /// A kind of event, and the positions of the fields that the table lists.
    Row(usize, Vec<usize>),
}

impl Column {
    pub fn of(column: &Field) -> Result<Self, ColumnError> {
        let (kind, fields) = match (KINDS.iter().position(|kind| *kind == column.name), &column.kind) {
            (None, kind) if column.name == "event_type" && kind.is_integer() => return Ok(Self::EventType),
            (Some(kind), Type::Row(fields)) => (kind, fields),
            _ => return Err(ColumnError::UnknownColumn(column.clone())),
        };
        let position = |field: &Field| {
            let is_field = |(name, own): &(&str, FieldType)| *name == field.name && own.fits(&field.kind);
            FIELDS[kind].iter().position(is_field).ok_or_else(|| {
                let known =
                    Vec::from_iter(FIELDS[kind].iter().map(|(name, own)| format!("{name} {}", own.sql())));
                ColumnError::UnknownField {
                    event: KINDS[kind],
                    field: field.clone(),
                    known: known.join(", "),
                }
            })
        };
        Ok(Self::Row(kind, fields.iter().map(position).collect::<Result<_, _>>()?))
    }
}

/// The shape of the benchmark's data. Each array goes by the kind of event.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Model {
    /// How many of each kind a round of events has.
    proportions: [u64; 3],
    /// The average length of each kind's `extra`.
    padding: [u64; 3],
    /// One in this many is not the hot one: of sellers, of the auctions bid on, and of bidders.
    hot_ratios: [u64; 3],
}

impl Model {
    pub fn plan(options: &mut Options) -> Planned<Self> {
        let mut model = Self { proportions: [0; 3], padding: [0; 3], hot_ratios: [0; 3] };
        let kinds = [
            (PERSONS, HOT_SELLERS, PERSON_BYTES),
            (AUCTIONS, HOT_AUCTIONS, AUCTION_BYTES),
            (BIDS, HOT_BIDDERS, BID_BYTES),
        ];
        for (kind, (proportion, hot_ratio, size)) in kinds.iter().enumerate() {
            model.proportions[kind] = options.value(proportion)?;
            model.hot_ratios[kind] = options.value(hot_ratio)?;
            let bytes = options.value(size)?;
            if bytes > MAX_EVENT_BYTES {
                let key = options.key(size);
                return Err(
                    options.error(size, format!("'{key}' is over the limit of {MAX_EVENT_BYTES} bytes"))
                );
            }
            model.padding[kind] = bytes.saturating_sub(UNPADDED_BYTES[kind]);
        }
        Ok(model)
    }

    /// What the event with this number has in the column. `time_of` gives any event's time.
    pub fn value(&self, column: &Column, number: u64, time_of: &impl Fn(u64) -> i64) -> Value<'static> {
        let [people, auctions, bids] = self.proportions;
        let round = number / (people + auctions + bids);
        let place = number % (people + auctions + bids);
        let kind = usize::from(place >= people) + usize::from(place >= people + auctions);
        let Column::Row(wanted, fields) = column else { return (kind as i64).into() };
        if kind != *wanted {
            return Value::Null;
        }
        let last_person = (round * people + place.min(people - 1)) as i64;
        let last_auction = (round * auctions + (place + 1).saturating_sub(people).min(auctions)) as i64 - 1;
        let event = Event { model: self, number, kind, last_person, last_auction };
        Value::List(fields.iter().map(|field| event.field(FIELDS[kind][*field].0, time_of)).collect())
    }
}

/// One event, and the people and auctions that it can name.
struct Event<'a> {
    model: &'a Model,
    number: u64,
    kind: usize,
    /// Counted from 0.
    last_person: i64,
    last_auction: i64,
}

impl Event<'_> {
    /// Each topic has a generator of its own, so a field is the same whichever others are read.
    fn random(&self, topic: &str) -> SmallRng {
        let topic = topic.bytes().fold(0_u64, |hash, byte| hash.wrapping_mul(131).wrapping_add(byte.into()));
        SmallRng::seed_from_u64(self.number ^ topic << 32)
    }

    fn field(&self, name: &str, time_of: &impl Fn(u64) -> i64) -> Value<'static> {
        let random = &mut self.random(name);
        let Model { proportions, padding, .. } = self.model;
        match name {
            "id" => {
                (FIRST_ID + if self.kind == PERSON { self.last_person } else { self.last_auction }).into()
            }
            "dateTime" => time_of(self.number).into(),
            "extra" => {
                let average = padding[self.kind] as usize;
                letters(random, average - average / 5, average + average / 5).into()
            }
            "name" => format!("{} {}", letters(random, 3, 7), letters(random, 5, 8)).into(),
            "emailAddress" => format!("{}@{}.example", letters(random, 3, 7), letters(random, 3, 5)).into(),
            "creditCard" => {
                [(); 4].map(|()| format!("{:04}", random.random_range(0..10_000))).join(" ").into()
            }
            "city" => CITIES.choose(random).copied().into(),
            "state" => STATES.choose(random).copied().into(),
            "itemName" => letters(random, 3, 20).into(),
            "description" => letters(random, 3, 100).into(),
            "initialBid" | "price" => price(random).into(),
            "reserve" => (price(&mut self.random("initialBid")) + price(random)).into(),
            "category" => random.random_range(10..15_i64).into(),
            // On average it lasts until as many more auctions have opened as are meant to be open.
            "expires" => {
                let now = time_of(self.number);
                let events = OPEN_AUCTIONS as u64 * proportions.iter().sum::<u64>() / proportions[AUCTION];
                let horizon = (time_of(self.number + events) - now) / time::MILLISECOND;
                (now + random.random_range(1..=(2 * horizon).max(1)) * time::MILLISECOND).into()
            }
            "seller" => self.pick_id(random, PERSON, self.last_person, ACTIVE_PEOPLE).into(),
            "auction" => self.pick_id(random, AUCTION, self.last_auction, OPEN_AUCTIONS).into(),
            "bidder" => self.pick_id(random, BID, self.last_person, ACTIVE_PEOPLE).into(),
            _ => self.channel(name == "url"),
        }
    }

    /// The id of the hot one, or else of one of the `recent`.
    fn pick_id(&self, random: &mut SmallRng, ratio: usize, last: i64, recent: i64) -> i64 {
        FIRST_ID
            + match random.random_range(0..self.model.hot_ratios[ratio]) {
                0 => random.random_range((last + 1 - recent).max(0)..=last + LEAD),
                // So that the hot bidder is not the hot seller.
                _ => last / HOT_AMONG * HOT_AMONG + i64::from(ratio == BID),
            }
    }

    /// Half of all bids come through four channels. Most of the others have their number in the URL.
    fn channel(&self, as_url: bool) -> Value<'static> {
        let random = &mut self.random("channel");
        let channel =
            if random.random() { random.random_range(-4..0) } else { random.random_range(0..CHANNELS) };
        match (as_url, usize::try_from(-1 - channel)) {
            (false, Ok(hot)) => HOT_CHANNELS[hot].into(),
            (false, _) => format!("channel-{channel}").into(),
            (true, _) => {
                let own = &mut SmallRng::seed_from_u64(channel as u64);
                let [a, b, c] = [(); 3].map(|()| letters(own, 3, 5));
                let id = if channel >= 0 && own.random_ratio(9, 10) {
                    format!("&channel_id={channel}")
                } else {
                    String::new()
                };
                format!("https://www.nexmark.example/{a}/{b}/{c}/item.htm?query=1{id}").into()
            }
        }
    }
}

/// Random text, with a length from `least` to `most`.
fn letters(random: &mut SmallRng, least: usize, most: usize) -> &'static str {
    let length = random.random_range(least..=most);
    &LETTERS[random.random_range(0..LETTERS.len() - length)..][..length]
}

/// In cents, from a dollar to a million, evenly over the powers of ten.
fn price(random: &mut SmallRng) -> i64 {
    (10_f64.powf(random.random::<f64>() * 6.0) * 100.0).round() as i64
}
