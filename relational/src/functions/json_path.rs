//! `JSON_EXISTS`, `JSON_VALUE` and `JSON_QUERY`. The planner adds what they do `ON EMPTY` and `ON ERROR`.

use std::cell::RefCell;
use std::collections::HashMap;

use isobar_types::Type;
use isobar_types::json::Rewriting;
use serde_json::Value as Json;
use serde_json::value::RawValue;
use serde_json_path::{JsonPath, NormalizedPath, PathElement};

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
        let tree: Json = serde_json::from_str(document).map_err(|_| missing)?;
        let selected = self.steps.query(&tree);
        let one = (!self.plural)
            .then(|| selected.first().filter(|json| !json.is_null()).ok_or(missing))
            .transpose()?;
        let is_array = one.is_none_or(Json::is_array);
        let is_scalar = !is_array && !one.is_some_and(Json::is_object);
        match (wanted, one) {
            ("EXISTS", _) => Ok("true".into()),
            ("VALUE", Some(Json::String(text))) => Ok(text.clone()),
            ("VALUE", Some(json @ (Json::Bool(_) | Json::Number(_)))) if !json.is_f64() => {
                Ok(json.to_string())
            }
            ("VALUE", _) if is_scalar => self.spell(document, &tree).ok_or(missing),
            ("VALUE", _) => Err(missing),
            ("CONDITIONAL", _) if is_array => self.spell(document, &tree).ok_or(missing),
            ("CONDITIONAL" | "UNCONDITIONAL", _) => {
                self.spell(document, &tree).map(|json| format!("[{json}]")).ok_or(missing)
            }
            _ if is_scalar => Err(missing),
            _ => self.spell(document, &tree).ok_or(missing),
        }
    }

    /// What it selects, taken from the text, since the tree has rounded its numbers.
    fn spell(&self, document: &str, tree: &Json) -> Option<String> {
        let located = self.steps.query_located(tree);
        let mut texts = Texts { document, parts: HashMap::new() };
        let parts = located.locations().map(|location| Rewriting::AsFunction.apply(texts.at(location)?));
        let parts = parts.collect::<Option<Vec<_>>>()?;
        if self.plural { Some(format!("[{}]", parts.join(","))) } else { parts.into_iter().next() }
    }
}

/// The text of a document's parts. Each array or object is split once.
struct Texts<'a> {
    document: &'a str,
    /// By where the array or object starts, and then by index or name.
    parts: HashMap<*const u8, HashMap<String, &'a RawValue>>,
}

impl<'a> Texts<'a> {
    fn at(&mut self, location: &NormalizedPath) -> Option<&'a str> {
        location.iter().try_fold(self.document, |json, step| {
            let split = || match step {
                PathElement::Name(_) => serde_json::from_str(json).unwrap_or_default(),
                PathElement::Index(_) => {
                    let elements: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
                    elements.into_iter().enumerate().map(|(at, element)| (at.to_string(), element)).collect()
                }
            };
            let name = match step {
                PathElement::Name(name) => (*name).to_owned(),
                PathElement::Index(at) => at.to_string(),
            };
            Some(self.parts.entry(json.as_ptr()).or_insert_with(split).get(&name)?.get())
        })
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
