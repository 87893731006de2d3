//! The options of every format whose schemas are in a registry.

use isobar_types::option_type::{OptionType, TEXT};

use crate::option;

const BASIC_SOURCES: OptionType<()> = OptionType::OneOf(&[("USER_INFO", ()), ("URL", ())]);
const BEARER_SOURCES: OptionType<()> = OptionType::OneOf(&[("STATIC_TOKEN", ())]);

crate::options! {
    pub fn all;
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
