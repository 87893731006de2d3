//! The options of `csv`.

use isobar_types::option_type::{BOOLEAN, OptionType, TEXT, count};

use crate::option;

const CHARACTER: OptionType<u8> = OptionType::Parsed("one ASCII character", |text| {
    let byte = match text.as_bytes() {
        b"\\t" => Some(b'\t'),
        [b'\\', b'u', ..] => u8::from_str_radix(&text[2..], 16).ok().filter(u8::is_ascii),
        [byte] => Some(*byte),
        _ => None,
    };
    byte.filter(|byte| !b"\r\n".contains(byte))
});
const IS_COMMA: OptionType<bool> = OptionType::OneOf(&[(".", false), (",", true)]);

crate::options! {
    pub fn all;
    /// With `true`, each file has a header, columns are matched by name, and a sink writes one. With `false`
    /// they go by position.
    HEADER: bool = option("csv.header", BOOLEAN).otherwise("found from the file");
    /// It can be written `\t`, or as a code such as `\u0001`.
    DELIMITER: u8 = option("csv.field-delimiter", CHARACTER).otherwise("the header's, or `,`");
    /// It is written twice inside a quoted field.
    QUOTE: u8 = option("csv.quote-character", CHARACTER).default("\"");
    /// Treats quotes as plain text.
    NO_QUOTES: bool = option("csv.disable-quote-character", BOOLEAN).default("false");
    /// Skips lines that start with `#`.
    COMMENTS: bool = option("csv.allow-comments", BOOLEAN).default("false");
    /// The lines to skip at the start of each file, before any header.
    SKIP_LINES: usize = option("csv.skip-lines", count()).default("0");
    /// Skips lines of only delimiters. By default they are counted in `bad_rows`, and with `true` they are
    /// not.
    SKIP_EMPTY: bool =
        option("csv.skip-empty-rows", BOOLEAN).otherwise("on, with a header and several columns");
    /// A field that means NULL, in any column.
    NULL_LITERAL: String = option("csv.null-literal", TEXT);
    /// What stands before a number's fraction.
    DECIMAL_COMMA: bool = option("csv.decimal-separator", IS_COMMA).otherwise("found from the file");
    /// Writes `'` before text that starts with `=`, `+`, `-`, `@`, a tab or a line end, so that a spreadsheet
    /// does not run it. Numbers are left alone, and reading does not take the `'` off.
    DEFUSES: bool = option("csv.defuse-formulas", BOOLEAN).default("false");
    /// `false` writes a decimal at its full scale, as `100.00`.
    SCIENTIFIC: bool = option("csv.write-bigdecimal-in-scientific-notation", BOOLEAN).default("true");
}
