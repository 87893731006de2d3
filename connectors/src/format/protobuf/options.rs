//! The options of `protobuf` and `protobuf-confluent`.

use isobar_types::option_type::{BOOLEAN, TEXT};

use crate::option;

crate::options! {
    pub fn all;
    /// The text of a `.proto` file.
    SCHEMA: String = option("NAME.schema", TEXT);
    /// The path of one. It and its imports are read when the job is planned, and are stored with the job.
    SCHEMA_FILE: String = option("NAME.schema-file", TEXT);
    /// The type of message, by its name in the schema or by its Java class.
    CLASS_NAME: String = option("NAME.message-class-name", TEXT).otherwise("the schema's only message");
    /// A field that is not set has its default, and is not NULL.
    READS_DEFAULTS: bool = option("NAME.read-default-values", BOOLEAN).default("false");
    /// What is written for a NULL string in an array or a map.
    NULL_STRING: String = option("NAME.write-null-string-literal", TEXT).otherwise("empty text");
}
