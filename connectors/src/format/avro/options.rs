//! The options of the Avro formats.

use apache_avro::Codec;
use isobar_types::option_type::{BOOLEAN, OptionType, TEXT};

use crate::option;

const ENCODINGS: OptionType<()> = OptionType::OneOf(&[("binary", ())]);
const CODECS: OptionType<String> =
    OptionType::Parsed("'null', 'deflate', 'snappy', 'zstandard', 'bzip2' or 'xz'", |name| {
        Some(name.to_lowercase()).filter(|name| name.parse::<Codec>().is_ok())
    });

crate::options! {
    pub fn of_schema;
    /// The schema, as JSON.
    SCHEMA: String = option("NAME.schema", TEXT).otherwise("derived from the columns");
    /// `false` writes a `TIMESTAMP` as a local one.
    LEGACY_TIMESTAMPS: bool = option("NAME.timestamp_mapping.legacy", BOOLEAN).default("true");
    /// Avro's JSON encoding is not supported.
    ENCODING: () = option("NAME.encoding", ENCODINGS).default("binary");
}

crate::options! {
    pub fn of_files;
    /// How files are compressed when they are written.
    CODEC: String = option("NAME.codec", CODECS).default("snappy");
}
