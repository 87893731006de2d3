//! The options of `filesystem`.

use std::path::Path;
use std::time::Duration;

use isobar_types::Zone;
use isobar_types::option_type::{BOOLEAN, DURATION, OptionType, SIZE, TEXT};

use crate::option;

const COMPRESSIONS: OptionType<bool> = OptionType::OneOf(&[("gzip", true), ("none", false)]);
const POLICIES: OptionType<()> = OptionType::OneOf(&[("success-file", ())]);
const TRIGGERS: OptionType<bool> = OptionType::OneOf(&[("process-time", false), ("partition-time", true)]);
const EXTRACTORS: OptionType<()> = OptionType::OneOf(&[("default", ())]);
const FILE_NAME: OptionType<String> = OptionType::Parsed("a file's name", |name| {
    (Path::new(name).file_name()? == name).then(|| name.to_owned())
});
const ZONE: OptionType<String> = OptionType::Parsed("a time zone such as 'Europe/Paris'", |name| {
    Zone::named(name).ok().map(|_| name.to_owned())
});

crate::options! {
    pub fn all;
    /// A file, a folder with its subfolders, or a glob. For a sink it is a folder. It may start with
    /// `file://`, `s3://` or `s3a://`, and can hold a secret.
    PATH: String = option("path", TEXT).required().formerly("connector.path");
    /// Looks for new files and lines this often, and never ends.
    MONITOR_INTERVAL: Duration = option("source.monitor-interval", DURATION);
    /// A file ends with the row that takes it to this size.
    FILE_SIZE: u64 = option("sink.rolling-policy.file-size", SIZE).default("128 mb");
    /// A file ends at the first checkpoint at which it is this old.
    FILE_AGE: Duration = option("sink.rolling-policy.rollover-interval", DURATION).default("0");
    /// Merges the small files of each folder before it commits them. Each folder then has one writer.
    COMPACTS: bool = option("auto-compaction", BOOLEAN).default("false");
    /// The size that it merges them to.
    COMPACTED_SIZE: u64 = option("compaction.file-size", SIZE).otherwise("`sink.rolling-policy.file-size`");
    /// `gzip` compresses a text format, and adds `.gz`. This option is isobar's own.
    ZIPS: bool = option("sink.compression", COMPRESSIONS).default("none");
    /// The name of the partition of NULL.
    DEFAULT_PARTITION: String = option("partition.default-name", TEXT).default("__DEFAULT_PARTITION__");
    /// Writes a marker file in each partition once it is complete.
    COMMIT_POLICY: () = option("sink.partition-commit.policy.kind", POLICIES);
    /// A partition is complete when the clock has passed its first row, or with `partition-time`, when the
    /// watermark has passed its time.
    BY_WATERMARK: bool = option("sink.partition-commit.trigger", TRIGGERS).default("process-time");
    /// It must have passed by this much.
    COMMIT_DELAY: Duration = option("sink.partition-commit.delay", DURATION).default("0");
    /// The marker file's name.
    MARKER: String = option("sink.partition-commit.success-file.name", FILE_NAME).default("_SUCCESS");
    /// The partition's time, as in `$day $hour:00:00`.
    TIME_PATTERN: String =
        option("partition.time-extractor.timestamp-pattern", TEXT).otherwise("the first partition column");
    /// How to read that time, in `DATE_FORMAT`'s letters.
    TIME_FORMAT: String = option("partition.time-extractor.timestamp-formatter", TEXT)
        .otherwise("the usual forms, and `20130131`");
    /// The zone of that time.
    TIME_ZONE: String = option("sink.partition-commit.watermark-time-zone", ZONE)
        .otherwise("the script's, for a `TIMESTAMP_LTZ` watermark");
    /// There is no other extractor.
    EXTRACTOR: () = option("partition.time-extractor.kind", EXTRACTORS).default("default");
    CHECK_INTERVAL: Duration = option("sink.rolling-policy.check-interval", DURATION).without_effect();
}
