//! The schema that a sink registers if its table gives none. Fields are numbered in the columns' order.

use std::collections::BTreeSet;

use isobar_types::{Field, Type};

/// The text of a `.proto` file with one message, `Record`.
pub fn schema_text(columns: &[Field]) -> Result<String, String> {
    let mut imports = BTreeSet::new();
    let record = message("Record", columns, &mut imports)?;
    let imports = String::from_iter(imports.iter().map(|file| format!("import \"{file}\";\n")));
    Ok(format!("syntax = \"proto3\";\n{imports}{record}"))
}

fn message(name: &str, fields: &[Field], imports: &mut BTreeSet<&str>) -> Result<String, String> {
    let mut lines = String::new();
    let mut nested = String::new();
    for (number, Field { name, kind }) in (1..).zip(fields) {
        let is_identifier = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter == '_' || letter.is_ascii_alphanumeric());
        if !is_identifier {
            return Err(format!(
                "`{name}` cannot name a Protobuf field; use only ASCII letters, digits and _"
            ));
        }
        let mut single = |kind| single(&format!("{name}_Row"), kind, imports, &mut nested);
        let declared = match kind {
            Type::Array(element) => format!("repeated {}", single(element)?),
            Type::Map(key, value) if key.is_integer() || matches!(**key, Type::String | Type::Boolean) => {
                format!("map<{}, {}>", single(key)?, single(value)?)
            }
            _ => format!("optional {}", single(kind)?),
        };
        lines += &format!("  {declared} {name} = {number};\n");
    }
    Ok(format!("message {name} {{\n{lines}{nested}}}\n"))
}

/// The type of one value. A row's is called `row_name`, and is added to `nested`.
fn single(
    row_name: &str,
    kind: &Type,
    imports: &mut BTreeSet<&str>,
    nested: &mut String,
) -> Result<String, String> {
    let (name, import) = match kind {
        Type::Boolean => ("bool", None),
        Type::TinyInt | Type::SmallInt | Type::Int => ("int32", None),
        Type::BigInt => ("int64", None),
        Type::Float => ("float", None),
        Type::Double => ("double", None),
        Type::String => ("string", None),
        Type::Bytes => ("bytes", None),
        Type::Decimal(..) => (".confluent.type.Decimal", Some("confluent/type/decimal.proto")),
        Type::Date => (".google.type.Date", Some("google/type/date.proto")),
        Type::Time(_) => (".google.type.TimeOfDay", Some("google/type/timeofday.proto")),
        Type::Timestamp(_) => (".google.protobuf.Timestamp", Some("google/protobuf/timestamp.proto")),
        Type::Row(fields) => {
            *nested += &message(row_name, fields, imports)?;
            (row_name, None)
        }
        other => return Err(format!("Protobuf has no type for {other} here; put it in a ROW, or CAST it")),
    };
    imports.extend(import);
    Ok(name.to_owned())
}
