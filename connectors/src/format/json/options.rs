//! The options of `json`, most of which `debezium-json` has too.

use isobar_types::option_type::{BOOLEAN, OptionType};

use crate::{ignored, option};

const STANDARDS: OptionType<bool> = OptionType::OneOf(&[("SQL", false), ("ISO-8601", true)]);

crate::options! {
    pub fn of_dialect;
    /// `ISO-8601` writes a `T` before the time. Both are always read.
    WRITES_ISO: bool = option("NAME.timestamp-format.standard", STANDARDS).default("SQL");
    /// Leaves out columns that are NULL.
    OMITS_NULLS: bool = option("NAME.encode.ignore-null-fields", BOOLEAN).default("false");
    /// Writes a decimal at its full scale, as `100.00`.
    PLAIN_DECIMALS: bool = option("NAME.encode.decimal-as-plain-number", BOOLEAN).default("false");
    _ = ignored("NAME.decode.json-parser.enabled");
}

crate::options! {
    pub fn of_json_alone;
    /// A missing field makes a bad row. Otherwise it is NULL.
    NEEDS_FIELDS: bool = option("json.fail-on-missing-field", BOOLEAN).default("false");
}
