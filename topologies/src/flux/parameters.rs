//! Reads YAML that has `${name}` in it.
//!
//! Flux pastes values into the text before parsing. Here a mark is pasted, and the value takes its place
//! afterwards. So a parameter can stand wherever a scalar can, and no value can change the file's shape.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::sync::LazyLock;

use isobar_security::{Sandbox, secrets};
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use crate::DefinitionError;

/// From Unicode's private use area. A mark is one of these, a number, and another.
const MARK: char = '\u{f8f0}';
const MAX_VALUE_BYTES: usize = 16 << 20;

static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(["']?)\$\{([\w.-]+)\}"#).expect("invariant: the pattern is valid"));

/// Where the values of a file's parameters come from.
pub struct Parameters<'a> {
    /// They beat the file's own `config`.
    pub given: &'a BTreeMap<String, String>,
    /// With one, `${ENV-NAME}` reads nothing, and `${FILE-NAME}` only what it allows.
    pub sandbox: Option<&'a Sandbox>,
}

/// One `${name}` of the text.
#[derive(Clone)]
struct Mark {
    name: String,
    /// Whether a quote came before it, so that its value stays text.
    is_quoted: bool,
}

/// Puts values in the place of marks.
struct Substitution<'a> {
    parameters: &'a Parameters<'a>,
    /// By their numbers.
    marks: Vec<Mark>,
    config: Map<String, Value>,
    used: Vec<String>,
    bytes: usize,
}

/// A scalar as it would be typed.
pub fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl Parameters<'_> {
    /// A number or a truth value, if nothing is lost by reading the text as one.
    pub fn typed(text: &str) -> Value {
        let scalar =
            serde_json::from_str::<Value>(text).ok().filter(|value| value.is_number() || value.is_boolean());
        scalar.filter(|value| text_of(value) == text).unwrap_or_else(|| text.into())
    }

    /// The document with its values in place, and the names of the parameters that it used.
    pub(super) fn read(&self, text: &str) -> Result<(Value, Vec<String>), DefinitionError> {
        if text.contains(MARK) {
            return Err("it has the character U+F8F0, which isobar keeps for itself; remove it".into());
        }
        let mut marks = Vec::new();
        let marked = PARAMETER.replace_all(text, |found: &Captures| {
            if found[2].starts_with(secrets::PREFIX) {
                return found[0].to_owned();
            }
            marks.push(Mark { name: found[2].to_owned(), is_quoted: !found[1].is_empty() });
            format!("{}{MARK}{}{MARK}", &found[1], marks.len() - 1)
        });
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let mut document: Value = serde_saphyr::from_str_with_options(&marked, options).map_err(|error| {
            format!(
                "the YAML is wrong: {:.400}",
                error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
            )
        })?;

        let mut config = document.get("config").and_then(Value::as_object).cloned().unwrap_or_default();
        config.retain(|_, value| !value.is_null() && !text_of(value).contains(MARK));
        let mut substitution = Substitution { parameters: self, marks, config, used: Vec::new(), bytes: 0 };
        substitution.fill(&mut document).map(|()| (document, substitution.used))
    }
}

impl Substitution<'_> {
    fn fill(&mut self, value: &mut Value) -> Result<(), DefinitionError> {
        match value {
            Value::Array(items) => {
                for item in items {
                    self.fill(item)?;
                }
            }
            Value::Object(entries) => {
                for entry in entries.values_mut() {
                    self.fill(entry)?;
                }
            }
            Value::String(text) if text.contains(MARK) => *value = self.substitute(text)?,
            _ => {}
        }
        Ok(())
    }

    /// A text that is one unquoted mark and no more may become a number or a truth value.
    fn substitute(&mut self, text: &str) -> Result<Value, DefinitionError> {
        let mut filled = String::new();
        let mut is_bare = false;
        for (at, part) in text.split(MARK).enumerate() {
            // Every second part stood between two marks.
            let number = part.parse::<usize>().ok().filter(|_| at % 2 == 1);
            match number.and_then(|number| self.marks.get(number).cloned()) {
                Some(Mark { name, is_quoted }) => {
                    is_bare = !is_quoted && text.len() == part.len() + 2 * MARK.len_utf8();
                    filled += &self.value_of(name)?;
                }
                None => filled += part,
            }
        }
        Ok(if is_bare { Parameters::typed(&filled) } else { filled.into() })
    }

    fn value_of(&mut self, name: String) -> Result<String, DefinitionError> {
        let sandbox = self.parameters.sandbox;
        let variable = || std::env::var(name.strip_prefix("ENV-").filter(|_| sandbox.is_none())?).ok();
        let contents =
            name.strip_prefix("FILE-").map(|named| read(&self.value_of(named.to_owned())?, sandbox));
        let value = contents
            .transpose()?
            .or_else(|| self.parameters.given.get(&name).cloned())
            .or_else(|| self.config.get(&name).map(text_of));
        let value =
            value.or_else(variable).ok_or_else(|| format!("${{{name}}} has no value; add --set {name}=…"))?;
        self.bytes += value.len();
        if self.bytes > MAX_VALUE_BYTES {
            return Err("its parameters come to more than the limit of 16 MiB".into());
        }
        self.used.push(name);
        Ok(value)
    }
}

/// Up to a byte past the limit on all parameters.
fn read(path: &str, sandbox: Option<&Sandbox>) -> Result<String, DefinitionError> {
    if let Some(sandbox) = sandbox {
        sandbox.admit(path.as_ref())?;
    }
    let text =
        File::open(path).and_then(|file| std::io::read_to_string(file.take(MAX_VALUE_BYTES as u64 + 1)));
    Ok(text
        .map_err(|error| format!("cannot read {path}: {error}"))?
        .trim_start_matches('\u{feff}')
        .to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_stays_one_scalar_and_is_a_number_only_where_it_is_bare() {
        let path = "a: [b] # \"${n}\"\n- c";
        let given = [("path", path), ("n", "3"), ("zip", "007")].map(|(k, v)| (k.into(), v.into())).into();
        let text = "# ${unset}\nconfig: {m: 4, n: 5}\nx: [${path}, ${n}, '${n}', ${m}, ${zip}, a${n}-${m}, n, '${ISOBAR_SECRET_A}']";
        let (document, _) = Parameters { given: &given, sandbox: None }.read(text).unwrap();
        assert_eq!(document["x"], json!([path, 3, "3", 4, "007", "a3-4", "n", "${ISOBAR_SECRET_A}"]));
    }

    #[test]
    fn the_environment_and_files_are_read_only_where_that_is_allowed() {
        let given = [("own".into(), "Cargo.toml".into())].into();
        let server = Sandbox::default();
        let read =
            |sandbox, text| Parameters { given: &given, sandbox }.read(text).map(|(document, _)| document);
        assert_eq!(read(None, "x: ${ENV-PATH}").unwrap()["x"], std::env::var("PATH").unwrap());
        assert_eq!(read(None, "x: ${FILE-own}").unwrap()["x"], include_str!("../../Cargo.toml"));
        assert!(
            read(Some(&server), "x: ${ENV-PATH}")
                .unwrap_err()
                .to_string()
                .contains("${ENV-PATH} has no value")
        );
        assert!(
            read(Some(&server), "x: ${FILE-own}").unwrap_err().to_string().contains("outside the folders")
        );
    }
}
