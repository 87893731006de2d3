//! `JSON_EXISTS`, `JSON_VALUE` and `JSON_QUERY`. The planner adds what they do `ON EMPTY` and `ON ERROR`.

use std::cell::RefCell;

use isobar_dataflow::Type;
use serde_json::Value as Json;
use serde_json_path::JsonPath;

use super::Row;
use super::signature::Takes::{self, Text};
use super::signature::{Function, function};

/// Each takes the document, the path, and `VALUE`, `EXISTS` or the wrapper of a query.
pub fn all() -> Vec<Function> {
    const PARAMETERS: &[Takes] = &[Text, Takes::JsonPath, Text];
    vec![
        function("$JSON_READ", PARAMETERS, Type::String, |row| Ok(read(row)?.ok().into())),
        function("$JSON_FAULT", PARAMETERS, Type::String, |row| Ok(read(row)?.err().into())),
    ]
}

pub fn check(path: &str) -> Result<(), String> {
    Path::new(path).map(drop)
}

struct Path {
    written: String,
    steps: JsonPath,
    /// Whether what is not found is empty, and not an error.
    lax: bool,
    /// Whether it can select several values, which then make an array.
    plural: bool,
}

impl Path {
    fn new(written: &str) -> Result<Self, String> {
        let (mode, steps) = written.split_at(written.find('$').unwrap_or_default());
        let mode = mode.trim().to_lowercase();
        let parsed = JsonPath::parse(&steps.trim().replace(".[", "[")).ok();
        let Some(parsed) = parsed.filter(|_| ["", "lax", "strict"].contains(&mode.as_str())) else {
            return Err(format!(
                "'{written}' is not a JSON path; write one like '$.a[0]' or 'lax $[\"a-b\"]'"
            ));
        };
        let unquoted: String = steps.split(['\'', '"']).step_by(2).collect();
        let plural = unquoted.contains(['*', '?', ':', ',']) || unquoted.contains("..");
        Ok(Self { written: written.into(), steps: parsed, lax: mode == "lax", plural })
    }

    fn read(&self, document: &str, wanted: &str) -> Result<String, &'static str> {
        let missing = if self.lax { "EMPTY" } else { "ERROR" };
        let document: Json = serde_json::from_str(document).map_err(|_| missing)?;
        let selected = self.steps.query(&document);
        let found = match self.plural {
            true => Json::from_iter(selected.into_iter().cloned()),
            false => selected.first().filter(|json| !json.is_null()).ok_or(missing)?.clone(),
        };
        match (wanted, found) {
            ("VALUE", Json::String(text)) => Ok(text),
            ("VALUE", Json::Array(_) | Json::Object(_)) => Err(missing),
            ("EXISTS", _) => Ok("true".into()),
            ("VALUE", json) | ("CONDITIONAL", json @ Json::Array(_)) => Ok(json.to_string()),
            ("CONDITIONAL" | "UNCONDITIONAL", json) => Ok(format!("[{json}]")),
            (_, json @ (Json::Array(_) | Json::Object(_))) => Ok(json.to_string()),
            _ => Err(missing),
        }
    }
}

/// What was found, or else `EMPTY` or `ERROR`.
fn read(row: &Row) -> Result<Result<String, &'static str>, String> {
    thread_local!(static LAST: RefCell<Option<Path>> = const { RefCell::new(None) });
    LAST.with_borrow_mut(|last| {
        let path = last
            .take()
            .filter(|path| path.written == row.text(1))
            .map_or_else(|| Path::new(row.text(1)), Ok)?;
        Ok(last.insert(path).read(row.text(0), row.text(2)))
    })
}
