//! The options of `avro` and `avro-confluent`.

use isobar_types::option_type::{BOOLEAN, OptionType, TEXT};

use crate::option;

const ENCODINGS: OptionType<()> = OptionType::OneOf(&[("binary", ())]);
const BASIC_SOURCES: OptionType<()> = OptionType::OneOf(&[("USER_INFO", ()), ("URL", ())]);
const BEARER_SOURCES: OptionType<()> = OptionType::OneOf(&[("STATIC_TOKEN", ())]);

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
    pub fn of_registry;
    /// The schema registry, or several URLs with commas between them. While none answers, the job waits.
    URL: String = option("NAME.url", TEXT).required().formerly("NAME.schema-registry.url");
    /// Where a sink registers its schema.
    SUBJECT: String = option("NAME.subject", TEXT)
        .formerly("NAME.schema-registry.subject")
        .otherwise("`TOPIC-value` or `TOPIC-key`");
    /// `USER:PASSWORD`.
    USER_INFO: String = option("NAME.basic-auth.user-info", TEXT).secret();
    /// A bearer token.
    TOKEN: String = option("NAME.bearer-auth.token", TEXT).secret();
    /// Either is taken, wherever the credentials are.
    BASIC_SOURCE: () = option("NAME.basic-auth.credentials-source", BASIC_SOURCES);
    /// There is no other source.
    BEARER_SOURCE: () = option("NAME.bearer-auth.credentials-source", BEARER_SOURCES);
}
