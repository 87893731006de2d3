//! From bytes to columns and back.
//!
//! A [`Format`] is one module, and one line in [`FORMATS`]. It plans what a table's files or messages hold.
//!
//! For `text`, the `cutter` takes pieces of whole records off a stream, in order; `documents` finds those of
//! JSON that has no line for each. Then, on any thread, `csv`, `json` or `raw` finds the `cells` of a piece's
//! wanted fields, and `convert` reads them a column at a time, with `numbers` and `times` for unusual forms.
//! `debezium` takes changes out of their JSON envelopes, and `encode` goes the other way.
//!
//! The `payloads` of a `message` hold such text, `avro`, `protobuf` or one `raw` value, and may name a schema in a
//! `registry`. Files can also be `avro` or `parquet`.
//! `options` has those that formats share, `inference` finds the columns of text, and a `sheet` is a small CSV file
//! that belongs to no table.

pub mod avro;
mod cells;
mod convert;
mod csv;
mod cutter;
mod debezium;
mod documents;
pub mod encode;
pub mod inference;
mod json;
mod message;
mod numbers;
pub(crate) mod options;
pub mod parquet;
mod payloads;
#[cfg(feature = "protobuf")]
mod protobuf;
mod raw;
mod registry;
pub mod sheet;
#[cfg(test)]
pub(crate) mod testing;
mod text;
pub mod times;

use isobar_dataflow::{Changes, TableSpec};
use serde::{Deserialize, Serialize};

use crate::{OptionSpec, Options, Planned};
use avro::container::AvroFiles;
pub use cells::Records;
pub use csv::QuoteError;
pub use cutter::{Cutter, PIECE_BYTES, Piece, failed_read};
pub use encode::OutputForm;
pub use message::MessageFormat;
use options::FORMAT;
use parquet::Parquet;
pub use payloads::Payloads;
use text::Syntax;
pub use text::TextFormat;

/// Every format, in the manual's order.
pub const FORMATS: &[&dyn Format] = &[
    &csv::Csv,
    &json::Json,
    &debezium::DebeziumJson,
    &raw::Raw,
    &parquet::ParquetFormat,
    &avro::AvroFormat::Plain,
    &avro::AvroFormat::Confluent,
    &avro::AvroFormat::Debezium,
    #[cfg(feature = "protobuf")]
    &protobuf::ProtobufFormat::Plain,
    #[cfg(feature = "protobuf")]
    &protobuf::ProtobufFormat::Confluent,
];

/// Plans how the table's columns at these positions are read, and how all of them are written.
pub type Plan<T> = fn(&TableSpec, &[usize], &mut Options) -> Planned<T>;
/// The same with the subject that a schema registry gets if the table names none.
pub type PlanMessages = fn(&TableSpec, &[usize], String, &mut Options) -> Planned<MessageFormat>;

/// A way to hold rows in bytes, such as `csv`. In the keys of its options, `NAME` stands for its name.
pub trait Format: Sync {
    /// The value of `'format'` that chooses it.
    fn name(&self) -> &'static str;

    /// All that it takes.
    fn options(&self) -> Vec<OptionSpec>;

    /// For a format of text, which streams, files and messages can all have.
    fn text(&self) -> Option<Plan<TextFormat>> {
        None
    }

    /// For one whose files are not its text.
    fn files(&self) -> Option<Plan<FileFormat>> {
        None
    }

    /// For one whose messages are not its text.
    fn messages(&self) -> Option<PlanMessages> {
        None
    }

    /// What the rows of a table in it are.
    fn changes(&self, _table: &TableSpec) -> Changes {
        Changes::Appends
    }
}

/// What a table's files hold.
#[derive(Clone, Serialize, Deserialize)]
pub enum FileFormat {
    Text(Box<TextFormat>),
    Parquet(Parquet),
    Avro(AvroFiles),
}

impl FileFormat {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Text(format) => format.name(),
            Self::Parquet(_) => parquet::NAME,
            Self::Avro(_) => avro::AvroFormat::Plain.name(),
        }
    }

    /// Any other file is written whole, and cannot be added to.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text(_))
    }
}

/// For a stream that can only be text.
pub fn plan_text(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<TextFormat> {
    plan(|format| format.text(), options, |plan, options| plan(table, wanted, options))
}

/// For files, which are text unless their format has its own kind.
pub fn plan_files(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<FileFormat> {
    plan(
        |format| Planner::of(format.files(), format),
        options,
        |planner, options| match planner {
            Planner::Own(plan) => plan(table, wanted, options),
            Planner::Text(plan) => Ok(FileFormat::Text(plan(table, wanted, options)?.into())),
        },
    )
}

/// `subject` is the one that a schema registry gets if the table names none.
pub fn plan_messages(
    table: &TableSpec,
    wanted: &[usize],
    subject: String,
    options: &mut Options,
) -> Planned<MessageFormat> {
    plan(
        |format| Planner::of(format.messages(), format),
        options,
        |planner, options| match planner {
            Planner::Own(plan) => plan(table, wanted, subject, options),
            Planner::Text(plan) => MessageFormat::of_text(plan(table, wanted, options)?, options),
        },
    )
}

/// What the table's rows are, by the format of its files or values.
pub fn changes(table: &TableSpec) -> Changes {
    let mut options = Options::new(table, None);
    let name = options.prefixed("value.", |options| options.given(&FORMAT)).or(options.given(&FORMAT));
    let format = FORMATS.iter().find(|format| Some(format.name()) == name);
    format.map_or(Changes::Appends, |format| format.changes(table))
}

/// Its options, with their keys as a table writes them.
#[cfg(test)]
pub fn options_of(format: &dyn Format) -> Vec<OptionSpec> {
    format.options().into_iter().map(|spec| spec.named(format.name())).collect()
}

/// How a format plans files, or messages.
enum Planner<T> {
    Own(T),
    Text(Plan<TextFormat>),
}

impl<T> Planner<T> {
    fn of(own: Option<T>, format: &dyn Format) -> Option<Self> {
        own.map(Self::Own).or(format.text().map(Self::Text))
    }
}

/// Plans by the `ability` of the table's format, if it has that.
fn plan<Ability, T>(
    ability: fn(&dyn Format) -> Option<Ability>,
    options: &mut Options,
    plan: impl FnOnce(Ability, &mut Options) -> Planned<T>,
) -> Planned<T> {
    let name = options.value(&FORMAT)?;
    let format = FORMATS.iter().find(|format| format.name() == name);
    let Some((format, found)) = format.and_then(|format| Some((format, ability(*format)?))) else {
        let able = FORMATS.iter().filter(|format| ability(**format).is_some());
        let names = Vec::from_iter(able.map(|format| format.name())).join("', '");
        return Err(
            options.error(&FORMAT, format!("the format '{name}' is not supported here; use '{names}'"))
        );
    };
    options.naming(&name, |options| {
        options.accept_ignored(&format.options());
        plan(found, options)
    })
}
