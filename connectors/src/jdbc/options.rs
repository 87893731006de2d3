//! The options of `jdbc`.

use std::time::Duration;

use isobar_types::option_type::{BOOLEAN, DURATION, OptionType, TEXT, count};

use crate::{ignored, option};

const GUARANTEES: OptionType<bool> = OptionType::OneOf(&[("exactly-once", true), ("at-least-once", false)]);
const CACHES: OptionType<bool> = OptionType::OneOf(&[("NONE", false), ("PARTIAL", true)]);
const INTEGER: OptionType<i64> = OptionType::Parsed("a whole number", |text| text.trim().parse().ok());
const EXECUTORS: OptionType<usize> = OptionType::Parsed("from 1 to 128", |text| {
    text.trim().parse().ok().filter(|count| (1..=128).contains(count))
});

const RANGE_COUNT: OptionType<usize> = OptionType::Parsed("from 1 to 10000", |text| {
    text.trim().parse().ok().filter(|count| (1..=10_000).contains(count))
});

crate::options! {
    pub fn all;
    /// Such as `jdbc:postgresql://localhost:5432/shop` or `jdbc:mysql://localhost:3306/shop`.
    URL: String = option("url", TEXT).required();
    /// As it is written in a statement, such as `sales."Views"`. The table must exist.
    TABLE: String = option("table-name", TEXT).required();
    /// Needed only if the whole URL is a secret and leads to MySQL: `com.mysql.cj.jdbc.Driver`.
    DRIVER: String = option("driver", TEXT);
    /// The role to connect as.
    USER: String = option("username", TEXT).otherwise("the URL's");
    /// That role's password.
    PASSWORD: String = option("password", TEXT).secret().otherwise("the URL's");
    /// How long a row that waits for a checkpoint does so before the sink asks for one. With `0` it waits for
    /// the job's own interval.
    FLUSH_INTERVAL: Duration = option("sink.buffer-flush.interval", DURATION).default("1 s");
    /// With `at-least-once`, rows that have no key are written at once, and again after a crash. This option
    /// is isobar's own.
    IS_EXACT: bool = option("sink.delivery-guarantee", GUARANTEES).default("exactly-once");
    /// The most executors that a lookup gets. Each has one connection. This option is isobar's own.
    MAX_CONNECTIONS: usize = option("lookup.max-connections", EXECUTORS).default("4");
    /// `PARTIAL` gives each executor a cache of the keys that it used last.
    CACHE: bool = option("lookup.cache", CACHES).otherwise("`NONE`");
    /// How many keys that is.
    CACHE_KEYS: usize = option("lookup.partial-cache.max-rows", count()).default("100000");
    /// How long a key stays after it was fetched.
    AFTER_WRITE: Duration = option("lookup.partial-cache.expire-after-write", DURATION)
        .formerly("lookup.cache.ttl")
        .otherwise("for ever");
    /// How long a key stays after it was last used.
    AFTER_ACCESS: Duration =
        option("lookup.partial-cache.expire-after-access", DURATION).otherwise("for ever");
    /// Whether a key that has no row is cached too.
    CACHE_MISSES: bool = option("lookup.partial-cache.cache-missing-key", BOOLEAN)
        .formerly("lookup.cache.caching-missing-key")
        .default("true");
    /// The older way to turn the cache on, with this many keys. They stay for 10 s by default.
    OLDER_CACHE_KEYS: i64 = option("lookup.cache.max-rows", INTEGER);
    /// A column of whole numbers by which a scan is divided into ranges, which different tasks can read.
    RANGE_COLUMN: String = option("scan.partition.column", TEXT);
    /// How many ranges there are.
    RANGES: usize = option("scan.partition.num", RANGE_COUNT);
    /// Where the ranges start. The first also has all lower values, and NULL.
    LOWER_BOUND: i64 = option("scan.partition.lower-bound", INTEGER);
    /// Where they end. The last also has all higher values.
    UPPER_BOUND: i64 = option("scan.partition.upper-bound", INTEGER);
    RETRY_TIMEOUT: Duration = option("connection.max-retry-timeout", DURATION).without_effect();
    _ = ignored("sink.max-retries");
    _ = ignored("lookup.max-retries");
    _ = ignored("sink.buffer-flush.max-rows");
    _ = ignored("scan.fetch-size");
    _ = ignored("scan.auto-commit");
}
