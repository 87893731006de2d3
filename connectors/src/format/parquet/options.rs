//! The options of `parquet`.

use isobar_types::option_type::OptionType;

use crate::{ignored, option};

/// Each with the level at which it writes.
const CODECS: OptionType<&str> = OptionType::OneOf(&[
    ("SNAPPY", "SNAPPY"),
    ("GZIP", "GZIP(6)"),
    ("ZSTD", "ZSTD(3)"),
    ("LZ4_RAW", "LZ4_RAW"),
    ("BROTLI", "BROTLI(4)"),
    ("UNCOMPRESSED", "UNCOMPRESSED"),
]);

crate::options! {
    pub fn all;
    /// How a sink compresses its pages.
    COMPRESSION: &str = option("parquet.compression", CODECS).default("SNAPPY");
    _ = ignored("parquet.utc-timezone");
    _ = ignored("parquet.write.int64.timestamp");
    _ = ignored("parquet.timestamp.time.unit");
    _ = ignored("parquet.block.size");
    _ = ignored("parquet.page.size");
}
