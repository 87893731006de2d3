//! Compiles `.proto` text, and finds a type of message in it.

use std::collections::HashMap;

use protox::Compiler;
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::prost_reflect::prost_types::DescriptorProto;
use protox::prost_reflect::{DescriptorPool, MessageDescriptor};

use crate::format::registry::{Parsed, Reference};

/// What messages call text that is from no file.
pub const UNNAMED: &str = "schema";

/// Besides Google's well-known types. Confluent's registry has these itself, so a schema does not refer to them.
const BUILT_IN: [(&str, &str); 4] = [
    (
        "google/type/date.proto",
        r#"syntax = "proto3"; package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"#,
    ),
    (
        "google/type/timeofday.proto",
        r#"syntax = "proto3"; package google.type;
           message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }"#,
    ),
    (
        "confluent/type/decimal.proto",
        r#"syntax = "proto3"; package confluent.type;
           message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"#,
    ),
    (
        "confluent/meta.proto",
        r#"syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
           message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
           extend google.protobuf.FileOptions { Meta file_meta = 1088; }
           extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
           extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
           extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
           extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
];

/// A compiled file with its imports.
pub struct Schema {
    pool: DescriptorPool,
    /// The full name of each message in the main file, after its indexes there.
    messages: Vec<(Vec<usize>, String)>,
}

impl Parsed for Schema {
    const LANGUAGE: &'static str = "Protobuf";

    fn parse(text: &str, references: &[Reference]) -> Result<Self, String> {
        Self::compile(UNNAMED, text, references)
    }
}

impl Schema {
    pub fn compile(name: &str, text: &str, imports: &[Reference]) -> Result<Self, String> {
        // Only the debug form has the file and the line.
        let wrong = |error: protox::Error| format!("{error:?}");
        let given = imports.iter().map(|import| (&*import.name, &*import.text));
        let texts = BUILT_IN.into_iter().chain(given).chain([(name, text)]);
        let resolver = Texts(texts.map(|(name, text)| (name.to_owned(), text.to_owned())).collect());
        let main = resolver.open_file(name).map_err(wrong)?;
        let main = main.file_descriptor_proto();
        let mut messages = Vec::new();
        list(&main.message_type, &[], main.package(), &mut messages);
        let pool = Compiler::with_file_resolver(resolver).open_file(name).map_err(wrong)?.descriptor_pool();
        Ok(Self { pool, messages })
    }

    pub fn message_at(&self, indexes: &[usize]) -> Option<MessageDescriptor> {
        self.pool.get_message_by_name(&self.messages.iter().find(|(own, _)| own == indexes)?.1)
    }

    /// A Java class may be in another package and an outer class, so the longest name that it ends with counts.
    pub fn message_called(
        &self,
        class_name: Option<&str>,
    ) -> Result<(Vec<usize>, MessageDescriptor), String> {
        let all =
            self.messages.iter().filter_map(|(at, name)| Some((at, self.pool.get_message_by_name(name)?)));
        let found = match class_name.map(|name| format!(".{}", name.trim().replace('$', "."))) {
            Some(class) => {
                let is_named =
                    |(_, message): &(_, MessageDescriptor)| class.ends_with(local_name(message).as_str());
                all.filter(is_named).max_by_key(|(_, message)| message.full_name().len())
            }
            None => <[_; 1]>::try_from(Vec::from_iter(all.filter(|(at, _)| at.len() == 1)))
                .ok()
                .map(|[only]| only),
        };
        found.map(|(at, message)| (at.clone(), message)).ok_or_else(|| {
            let names = Vec::from_iter(self.messages.iter().map(|(_, name)| name.as_str())).join(", ");
            format!("'message-class-name' must name one of the schema's messages, which are: {names:.500}")
        })
    }
}

/// The files that it names. Text that cannot be parsed has none.
pub fn imports_of(text: &str) -> Vec<String> {
    let file = File::from_source(UNNAMED, text);
    file.map(|file| file.file_descriptor_proto().dependency.clone()).unwrap_or_default()
}

pub fn is_built_in(name: &str) -> bool {
    name.starts_with("google/protobuf/") || BUILT_IN.iter().any(|(known, _)| *known == name)
}

/// With a dot in place of its package.
fn local_name(message: &MessageDescriptor) -> String {
    format!(".{}", message.full_name()[message.package_name().len()..].trim_start_matches('.'))
}

/// Confluent counts the messages that the text has, and so not those that the parser makes for a `map`.
fn list(messages: &[DescriptorProto], outer: &[usize], scope: &str, found: &mut Vec<(Vec<usize>, String)>) {
    let written =
        messages.iter().filter(|message| !message.options.as_ref().is_some_and(|own| own.map_entry()));
    for (at, message) in written.enumerate() {
        let indexes = [outer, &[at]].concat();
        let name =
            if scope.is_empty() { message.name().into() } else { format!("{scope}.{}", message.name()) };
        found.push((indexes.clone(), name.clone()));
        list(&message.nested_type, &indexes, &name, found);
    }
}

/// The text of each file, by its name.
struct Texts(HashMap<String, String>);

impl FileResolver for Texts {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match self.0.get(name) {
            Some(text) => File::from_source(name, text),
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}
