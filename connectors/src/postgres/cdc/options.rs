//! The options that only `postgres-cdc` has.

use isobar_types::option_type::{OptionType, TEXT, count};

use crate::{ignored, option};

/// A name has at most 63 bytes, and that of the publication is seven longer.
const SLOT_NAME: OptionType<String> =
    OptionType::Parsed("up to 56 lower-case letters, digits and '_'", |text| {
        let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        ((1..=56).contains(&text.len()) && text.bytes().all(is_allowed)).then(|| text.to_owned())
    });

crate::options! {
    pub fn all;
    /// The server's port.
    PORT: u16 = option("port", count()).default("5432");
    /// The table's schema.
    SCHEMA: String = option("schema-name", TEXT).default("public");
    /// The replication slot that the job makes. Each captured table needs its own.
    SLOT: String = option("slot.name", SLOT_NAME).required();
    /// A publication that has the table, for a user who does not own it.
    PUBLICATION: String = option("debezium.publication.name", TEXT).otherwise("the job makes `isobar_SLOT`");
    /// As `sslmode` in a JDBC URL.
    SSL_MODE: String = option("debezium.database.sslmode", TEXT).otherwise("`prefer`");
    /// As `sslrootcert` there.
    AUTHORITY: String = option("debezium.database.sslrootcert", TEXT);
    _ = ignored("decoding.plugin.name");
    _ = ignored("changelog-mode");
    _ = ignored("heartbeat.interval.ms");
    _ = ignored("scan.lsn-commit.checkpoints-num-delay");
    _ = ignored("debezium.publication.autocreate.mode");
}
