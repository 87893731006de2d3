//! The options that `postgres-cdc` and `mysql-cdc` share.

use isobar_types::option_type::{OptionType, TEXT, count};

use super::Startup;
use crate::{ignored, option};

const STARTUPS: OptionType<Startup> = OptionType::OneOf(&[
    ("initial", Startup::Both),
    ("latest-offset", Startup::Log),
    ("snapshot", Startup::Snapshot),
]);
const CONNECTION_COUNT: OptionType<usize> = OptionType::Parsed("from 1 to 64", |text| {
    text.trim().parse().ok().filter(|count| (1..=64).contains(count))
});

crate::options! {
    pub fn all;
    /// The server's name or address.
    HOST: String = option("hostname", TEXT).required();
    /// The user to connect as.
    USER: String = option("username", TEXT).required();
    /// That user's password.
    PASSWORD: String = option("password", TEXT).secret();
    /// The table's database.
    DATABASE: String = option("database-name", TEXT).required();
    /// One table's name, without quotes. It is no pattern.
    TABLE: String = option("table-name", TEXT).required();
    /// `initial` reads the table and then its changes, `latest-offset` only the rows that are written from now on, and
    /// `snapshot` only the table.
    STARTUP: Startup = option("scan.startup.mode", STARTUPS).default("initial");
    /// `never` is the same as `latest-offset` there.
    SNAPSHOT_MODE: Startup = option("debezium.snapshot.mode", OptionType::OneOf(&[("initial", Startup::Both), ("never", Startup::Log)])).default("initial");
    /// How many rows one query of the snapshot reads.
    CHUNK_ROWS: usize = option("scan.incremental.snapshot.chunk.size", count()).default("8096");
    /// How many such queries run at once.
    CONNECTIONS: usize = option("connection.pool.size", CONNECTION_COUNT).default("4");
    _ = ignored("scan.incremental.snapshot.enabled");
    _ = ignored("scan.incremental.snapshot.chunk.key-column");
    _ = ignored("scan.incremental.snapshot.backfill.skip");
    _ = ignored("scan.incremental.close-idle-reader.enabled");
    _ = ignored("scan.snapshot.fetch.size");
    _ = ignored("chunk-meta.group.size");
    _ = ignored("connect.timeout");
    _ = ignored("connect.max-retries");
    _ = ignored("debezium.snapshot.locking.mode");
}
