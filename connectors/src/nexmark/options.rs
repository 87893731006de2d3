//! The options of `nexmark`.

use isobar_types::option_type::{BOOLEAN, OptionType, count};
use isobar_types::{time, units};

use crate::option;

/// How the rate swings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Square,
    Sine,
}

const SHAPES: OptionType<Shape> = OptionType::OneOf(&[("SQUARE", Shape::Square), ("SINE", Shape::Sine)]);
const SIZE: OptionType<u64> =
    OptionType::Parsed("a size such as '200b'", |text| units::parse_bytes(text).ok());
const INTEGER: OptionType<i64> = OptionType::Parsed("a whole number", |text| text.parse().ok());
const TIME: OptionType<i64> =
    OptionType::Parsed("a time such as '2026-01-31 09:00:00'", |text| time::parse_timestamp(text.as_bytes()));
const RATE: OptionType<u64> = OptionType::Parsed("a whole number from 1 to 2147483647", |text| {
    text.parse().ok().filter(|rate| (1..=i32::MAX as u64).contains(rate))
});
const SECONDS: OptionType<u64> = OptionType::Parsed("a duration from '1 s' to '1 d'", |text| {
    Some(units::parse_duration(text).ok()?.as_secs()).filter(|seconds| (1..=86_400).contains(seconds))
});
const RATIO: OptionType<u64> = OptionType::Parsed("a whole number from 1 to 1000000", |text| {
    text.parse().ok().filter(|ratio| (1..=1_000_000).contains(ratio))
});

crate::options! {
    pub fn all;
    /// The number of events.
    EVENTS: u64 = option("events.num", count()).otherwise("no end");
    /// The same. The lower of the two counts.
    STOP_AT: i64 = option("stop-at", INTEGER).otherwise("no end");
    /// Stays open after the last event.
    KEEP_ALIVE: bool = option("keep-alive", BOOLEAN).default("false");
    /// Events in a second of event time.
    FIRST_RATE: u64 = option("first-event.rate", RATE).default("10000");
    /// If this differs, the rate swings between the two.
    NEXT_RATE: u64 = option("next-event.rate", RATE).default("10000");
    /// How it swings.
    SHAPE: Shape = option("rate.shape", SHAPES).default("SQUARE");
    /// How long a swing takes.
    PERIOD_SECONDS: u64 = option("rate.period", SECONDS).default("600 s");
    /// With `false`, events come only when they are due.
    MAX_SPEED: bool = option("max-emit-speed", BOOLEAN).default("true");
    /// With `true`, the same.
    RATE_LIMITED: bool = option("rate.limited", BOOLEAN).default("false");
    /// The time of the first event. This option is isobar's own.
    FIRST_TIME: i64 = option("first-event.time", TIME).otherwise("the present");
    /// The weight of persons among the events.
    PERSONS: u64 = option("person.proportion", RATIO).default("1");
    /// The weight of auctions.
    AUCTIONS: u64 = option("auction.proportion", RATIO).default("3");
    /// The weight of bids.
    BIDS: u64 = option("bid.proportion", RATIO).default("46");
    /// A person's mean size, which is reached by padding `extra`. It is at most 20,000 bytes.
    PERSON_BYTES: u64 = option("person.avg-size", SIZE).default("200b");
    /// The same for an auction.
    AUCTION_BYTES: u64 = option("auction.avg-size", SIZE).default("500b");
    /// The same for a bid.
    BID_BYTES: u64 = option("bid.avg-size", SIZE).default("100b");
    /// All but one in this many auctions name the hot seller.
    HOT_SELLERS: u64 = option("auction.hot-ratio.sellers", RATIO).default("4");
    /// All but one in this many bids name the hot auction.
    HOT_AUCTIONS: u64 = option("bid.hot-ratio.auctions", RATIO).default("2");
    /// All but one in this many bids name the hot bidder.
    HOT_BIDDERS: u64 = option("bid.hot-ratio.bidders", RATIO).default("4");
}
