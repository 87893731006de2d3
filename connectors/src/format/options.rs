//! The options that several formats have.

use encoding_rs::Encoding;
use isobar_dataflow::BadRowPolicy;
use isobar_types::option_type::{BOOLEAN, OptionType, TEXT};

use crate::{Options, Planned, TableOption, option};

pub const FORMAT: TableOption<String> = option("format", TEXT).required().formerly("format.type");

const ENCODINGS: OptionType<String> =
    OptionType::Parsed("a name such as 'windows-1252' or 'utf-16le'", |label| {
        Some(Encoding::for_label_no_replacement(label.as_bytes())?.name().to_owned())
    });

crate::options! {
    pub fn of_bad_rows;
    /// Skips bad rows. In CSV and JSON, a field that cannot be read is NULL, and its row is kept.
    IGNORES_ERRORS: bool = option("NAME.ignore-parse-errors", BOOLEAN).default("false");
}

crate::options! {
    pub fn of_text;
    /// The encoding of files that are read.
    ENCODING: String = option("NAME.encoding", ENCODINGS).otherwise("UTF-8");
}

crate::options! {
    pub fn of_times;
    /// How every `TIMESTAMP` is read and written, in `DATE_FORMAT`'s letters, such as `dd/MM/yyyy HH:mm`. An
    /// offset (`XXX`) is taken into account. Times inside an array or a map keep the standard forms.
    TIMESTAMP_PATTERN: String = option("NAME.timestamp-pattern", TEXT).otherwise("the usual forms");
    /// The same for every `DATE`.
    DATE_PATTERN: String = option("NAME.date-pattern", TEXT).otherwise("the usual forms");
}

pub fn bad_row_policy(options: &mut Options) -> Planned<BadRowPolicy> {
    Ok(match options.value(&IGNORES_ERRORS)? {
        true => BadRowPolicy::IsSkipped,
        false => BadRowPolicy::Fails(Some(options.key(&IGNORES_ERRORS))),
    })
}
