//! From version 1 of the manifest to version 2. What is not named here is the same in both.

mod tables;

use std::time::Duration;

use serde::de::Error as _;
use serde_json::{Error, Result, Value, json};

pub fn upgrade(mut manifest: Value) -> Result<Value> {
    upgrade_snapshot(field(&mut manifest, "snapshot")?)?;
    Ok(manifest)
}

fn upgrade_snapshot(snapshot: &mut Value) -> Result<()> {
    let plan = field(snapshot, "plan")?;
    field(plan, "topology")?["key_groups"] = json!(128);
    field(plan, "job")?["models"] = json!({"edk": true, "j48": true});
    for stage in items(field(field(plan, "job")?, "stages")?)? {
        stage["spreads"] = json!(false);
    }
    let components = items(field(field(plan, "topology")?, "components")?)?;
    let row_counters = Vec::from_iter(components.iter().map(row_counter));
    for component in components {
        upgrade_component(component)?;
    }
    if let Some(steps) = plan.pointer("/pace/steps").and_then(Value::as_array) {
        let start = |step: &Value| Duration::try_from_secs_f64(step["start_seconds"].as_f64()?).ok();
        plan["pace"] = steps.iter().skip(1).map(|step| json!([start(step), step["rate"]])).collect();
    }
    plan["choices"] = json!({"of_script": {}, "overrides": {}, "unpinned_workers": null});
    for (state, row_counter) in items(field(snapshot, "components")?)?.iter_mut().zip(row_counters) {
        upgrade_state(state, row_counter)?;
    }
    match field(snapshot, "rollback")? {
        Value::Null => Ok(()),
        before => upgrade_snapshot(before),
    }
}

fn upgrade_component(component: &mut Value) -> Result<()> {
    if let Value::String(identity) = field(component, "identity")?.take() {
        component["identity"] = tables::identity(&identity, component)?;
    }
    component["table"] = tables::table_use(component)?;
    if let Value::Object(traits) = field(component, "temper")? {
        let added =
            [("is_pinned", json!(false)), ("readers", json!("One")), ("gathers_small_loads", json!(false))];
        traits.extend(added.map(|(name, value)| (name.into(), value)));
    }
    if let Some(Value::Object(event_time)) = component.pointer_mut("/role/Spout/event_time") {
        event_time.insert("max_ahead".into(), json!(isobar_dataflow::EventTime::MAX_AHEAD));
    }
    Ok(())
}

/// Which records of a file are rows depends on the columns that are read, so the count stays with its reader.
fn row_counter(component: &Value) -> Value {
    if component["operator"]["kind"] != "filesystem" {
        return Value::Null;
    }
    json!({
        "operator": component["operator"],
        "transforms": component["transforms"],
        "time_column": component.pointer("/role/Spout/event_time/column"),
    })
}

fn upgrade_state(state: &mut Value, row_counter: Value) -> Result<()> {
    let task_progress = field(state, "standpoint")?;
    if let Value::Object(counts) = field(task_progress, "tally")? {
        counts.extend(["future_rows", "lost_rows"].map(|name| (name.into(), json!(0))));
    }
    let position = field(task_progress, "position")?;
    if !position.is_null() {
        *position = upgrade_position(position, row_counter);
    }
    state["output"] = json!("Pending");
    state["is_from_version_1"] = json!(true);
    Ok(())
}

fn upgrade_position(old: &Value, row_counter: Value) -> Value {
    let mut position =
        json!({"splits": [], "finished": [], "partitions": null, "paced": 0, "has_ended": old == "Ended"});
    if let Some(reading) = old.get("Reading") {
        let released = json!({"SoundRows": {"rows": reading["rows"], "counter": row_counter}});
        position["splits"] = json!([{"bookmark": reading["bookmark"], "released": released, "watermark": reading["split_watermark"]}]);
        position["paced"] = reading["paced"].clone();
    }
    if let Some(log) = old.get("Partitioned") {
        let named = |partition: &Value| json!({"name": partition[0], "offset": partition[1], "watermark": partition[2]});
        position["partitions"] = log["partitions"].as_array().into_iter().flatten().map(named).collect();
        position["paced"] = log["paced"].clone();
    }
    position
}

fn field<'a>(object: &'a mut Value, name: &'static str) -> Result<&'a mut Value> {
    object.get_mut(name).ok_or_else(|| Error::missing_field(name))
}

fn items(array: &mut Value) -> Result<&mut Vec<Value>> {
    array.as_array_mut().ok_or_else(|| Error::custom("a list is missing"))
}
