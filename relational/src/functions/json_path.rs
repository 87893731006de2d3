//! SQL's JSON paths, and what they select in a document.

use std::collections::HashMap;

use isobar_types::json::Rewriting;
use serde_json::Value as Json;
use serde_json::value::RawValue;
use serde_json_path::{JsonPath, NormalizedPath, PathElement};

use super::json_steps::{self, Step};
use crate::CallError;

/// Why a path gives no value.
#[derive(Clone, Copy)]
pub enum Miss {
    Empty,
    Error,
}

impl Miss {
    /// The word after `ON` in the clause that says what to give instead.
    pub fn clause(self) -> &'static str {
        match self {
            Self::Empty => "EMPTY",
            Self::Error => "ERROR",
        }
    }
}

/// A parsed path, such as `lax $.a[0]`.
pub struct Path {
    pub written: String,
    /// All of its steps if they are plain, and `steps` then has none.
    plain_steps: Vec<Step>,
    steps: JsonPath,
    /// Whether what is not found is empty, and not an error.
    lax: bool,
    /// Whether it can select several values, which then make an array.
    plural: bool,
}

impl Path {
    pub fn new(written: &str) -> Result<Self, CallError> {
        let (mode, steps) = written.split_at(written.find('$').unwrap_or_default());
        let mode = mode.trim().to_lowercase();
        let steps = steps.trim().replace(".[", "[");
        let parsed = JsonPath::parse(&steps).ok();
        let Some(parsed) = parsed.filter(|_| ["", "lax", "strict"].contains(&mode.as_str())) else {
            return Err(CallError::new(format!(
                "'{written}' is not a JSON path; write one like '$.a[0]' or 'lax $[\"a-b\"]'"
            )));
        };
        let unquoted: String = steps.split(['\'', '"']).step_by(2).collect();
        let plural = unquoted.contains(['*', '?', ':', ',']) || unquoted.contains("..");
        let (plain_steps, steps) = match json_steps::parse(&steps) {
            Some(plain_steps) => (plain_steps, JsonPath::default()),
            None => (Vec::new(), parsed),
        };
        Ok(Self { written: written.into(), plain_steps, steps, lax: mode == "lax", plural })
    }

    /// `wanted` is `EXISTS`, `VALUE`, or the wrapper of a `JSON_QUERY`.
    pub fn read(&self, document: &str, wanted: &str) -> Result<String, Miss> {
        let missing = if self.lax { Miss::Empty } else { Miss::Error };
        let document = json_steps::follow(&self.plain_steps, document).ok_or(missing)?;
        let tree: Json = serde_json::from_str(document).map_err(|_| missing)?;
        let selected = self.steps.query(&tree);
        let single = (!self.plural)
            .then(|| selected.first().filter(|json| !json.is_null()).ok_or(missing))
            .transpose()?;
        let is_array = single.is_none_or(Json::is_array);
        let is_scalar = !is_array && !single.is_some_and(Json::is_object);
        match (wanted, single) {
            ("EXISTS", _) => Ok("true".into()),
            ("VALUE", Some(Json::String(text))) => Ok(text.clone()),
            ("VALUE", Some(json @ (Json::Bool(_) | Json::Number(_)))) if !json.is_f64() => {
                Ok(json.to_string())
            }
            ("VALUE", _) if is_scalar => self.selected_text(document, &tree).ok_or(missing),
            ("VALUE", _) => Err(missing),
            ("CONDITIONAL", _) if is_array => self.selected_text(document, &tree).ok_or(missing),
            ("CONDITIONAL" | "UNCONDITIONAL", _) => {
                self.selected_text(document, &tree).map(|json| format!("[{json}]")).ok_or(missing)
            }
            _ if is_scalar => Err(missing),
            _ => self.selected_text(document, &tree).ok_or(missing),
        }
    }

    /// What it selects, taken from the text, since the tree has rounded its numbers.
    fn selected_text(&self, document: &str, tree: &Json) -> Option<String> {
        let located = self.steps.query_located(tree);
        let mut document_parts = DocumentParts { document, parts: HashMap::new() };
        let parts =
            located.locations().map(|location| Rewriting::AsFunction.apply(document_parts.at(location)?));
        let parts = parts.collect::<Option<Vec<_>>>()?;
        if self.plural { Some(format!("[{}]", parts.join(","))) } else { parts.into_iter().next() }
    }
}

/// The text of a document's parts. Each array or object is split once.
struct DocumentParts<'a> {
    document: &'a str,
    /// By where the array or object starts, and then by index or name.
    parts: HashMap<*const u8, HashMap<String, &'a RawValue>>,
}

impl<'a> DocumentParts<'a> {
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
