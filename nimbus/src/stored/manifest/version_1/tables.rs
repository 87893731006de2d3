//! What version 2 knows of a component's state and table. Version 1 had a hash, and the rest only in each
//! connector's parameters and description.

use serde_json::{Result, Value, json};

/// The kinds of SQL's bolts that had state, and of the sink that printed a result.
const OPERATORS: [&str; 10] = [
    "group-aggregate",
    "pane-aggregate",
    "session-aggregate",
    "join",
    "temporal-join",
    "latest",
    "rank",
    "over",
    "recognize",
    "results",
];

pub fn identity(old: &str, component: &Value) -> Result<Value> {
    if let Some(pattern) = old.strip_prefix("the Kafka topics that match ") {
        return Ok(json!({"TopicPattern": pattern}));
    }
    if let Some(topics) = old.strip_prefix("the Kafka topic ") {
        return Ok(json!({"Topics": Vec::from_iter(topics.split(", "))}));
    }
    let parameters = parameters(component)?;
    let subject = match kind(component) {
        kind if OPERATORS.contains(&kind) => return Ok(json!("Operator")),
        "kafka-sink" => {
            format!("the output for the Kafka topic {}", text(&parameters[0]["topics"]["Named"][0]))
        }
        "postgres-sink" => format!("the output for the PostgreSQL table {}", text(&parameters[0]["table"])),
        "filesystem" if component["role"] == "Sink" => format!("the parts in {}", text(&parameters["path"])),
        _ => old.to_owned(),
    };
    Ok(json!({"Named": subject}))
}

/// Whether rows were a changelog is asked only of a newer plan, and is left false.
pub fn table_use(component: &Value) -> Result<Value> {
    let parameters = parameters(component)?;
    let sink = |columns: &Value| json!({"Sink": {"columns": columns, "key": [], "address": null, "overwrites": false, "is_changelog": false}});
    Ok(match kind(component) {
        "results" if parameters["mode"] == "FinalTable" => {
            json!({"FinalTable": {"columns": parameters["columns"], "is_changelog": false}})
        }
        "results" => sink(&parameters["columns"]),
        "kafka-sink" | "postgres-sink" => sink(&parameters[0]["columns"]),
        "postgres-lookup" => lookup(&parameters[0], &parameters[1]),
        _ if component["role"] == "Sink" => sink(&json!([])),
        _ => json!(source_columns(component, &parameters).map(|columns| {
            json!({"Source": {"columns": columns, "is_changelog": false, "start": null}})
        })),
    })
}

/// Each of the `keys` is a position in the input and one in the table.
fn lookup(table: &Value, keys: &Value) -> Value {
    let name = |key: &Value| {
        text(&table["columns"][key[1].as_u64().unwrap_or_default() as usize]["name"]).to_owned()
    };
    let names = Vec::from_iter(items(keys).map(name)).join(", ");
    json!({"Lookup": {
        "subject": format!("the PostgreSQL table {} by {names}", text(&table["table"])),
        "columns": table["columns"],
        "probes": Vec::from_iter(items(keys).map(|key| &key[0])),
    }})
}

/// A source of SQL described itself as `decode 2 of 3 columns: id, k`.
fn source_columns(component: &Value, parameters: &Value) -> Option<Vec<Value>> {
    let (count, rest) = component["description"][1].as_str()?.strip_prefix("decode ")?.split_once(' ')?;
    let names = Vec::from_iter(rest.split_once(": ")?.1.split(", ").filter(|name| !name.is_empty()));
    (count.parse() == Ok(names.len())).then_some(())?;
    let format = &parameters["format"];
    let lists = [
        &parameters["columns"],
        &parameters[0]["columns"],
        &format["Text"]["columns"],
        &format["Parquet"]["wanted"],
    ];
    let partitions = items(&parameters["partitions"]["columns"]).map(|partition| &partition[0]);
    let declared = Vec::from_iter(lists.into_iter().flat_map(items).chain(partitions));
    let envelope = [&format["Text"]["envelope"], &parameters["envelope"]]
        .into_iter()
        .find(|envelope| envelope.is_object());
    let column = |(at, name): (usize, &str)| match kind(component) {
        "datagen" => Some(json!({"name": name, "kind": declared.get(at)?["kind"]})),
        "nexmark" => Some(json!({"name": name, "kind": declared.get(at)?[0]})),
        _ => {
            let mut fields = envelope
                .into_iter()
                .flat_map(|envelope| items(&envelope["fields"]))
                .chain(declared.iter().copied());
            let of_metadata = || Some(json!({"name": name, "kind": envelope?["wanted"].get(at)?[1]}));
            fields.find(|field| field["name"] == name).cloned().or_else(of_metadata)
        }
    };
    names.into_iter().enumerate().map(column).collect()
}

/// Those of a bolt of SQL are not needed, and may be nested too deeply to read in this way.
fn parameters(component: &Value) -> Result<Value> {
    let is_connector = component["role"] != "Bolt" || kind(component) == "postgres-lookup";
    match is_connector && kind(component) != "values" {
        true => serde_json::from_str(text(&component["operator"]["parameters"])),
        false => Ok(Value::Null),
    }
}

fn kind(component: &Value) -> &str {
    text(&component["operator"]["kind"])
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
