//! One test file.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::rows::WrittenRow;
use crate::failure::Failure;
use crate::planning::arguments::ScriptFlags;
use crate::planning::source::{Source, is_flux};

const EXPECT: &str = "expect:";

/// Its paths start at its own folder.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub script: PathBuf,
    #[serde(default)]
    init: Vec<PathBuf>,
    #[serde(default)]
    vars: BTreeMap<String, Value>,
    #[serde(default)]
    set: BTreeMap<String, Value>,
    /// By table.
    #[serde(default)]
    pub input: BTreeMap<String, Vec<WrittenRow>>,
    /// Whether the input ends after those rows, which closes every window.
    #[serde(default = "yes")]
    pub ends: bool,
    #[serde(default)]
    pub expect: Option<Expectation>,
    /// As it was read.
    #[serde(skip)]
    text: String,
}

/// What a job must write, and how many rows it may leave out.
#[derive(Default, Deserialize)]
pub struct Expectation {
    #[serde(default, rename = "_late_rows")]
    pub late_rows: u64,
    #[serde(default, rename = "_bad_rows")]
    pub bad_rows: u64,
    #[serde(flatten)]
    pub sinks: BTreeMap<String, Vec<WrittenRow>>,
}

fn yes() -> bool {
    true
}

impl Case {
    pub fn read(file: &Path) -> Result<Self, Failure> {
        if !is_flux(&file.to_string_lossy()) {
            return Err(Failure::refused("a test is a .yaml file that names its script; give such files"));
        }
        let text = Source::read(file)?.into_text();
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let case: Self = serde_saphyr::from_str_with_options(&text, options).map_err(|error| {
            Failure::Refused(error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
        })?;
        let beside = |path: &PathBuf| file.with_file_name(path);
        Ok(Self { script: beside(&case.script), init: case.init.iter().map(beside).collect(), text, ..case })
    }

    pub fn flags(&self) -> ScriptFlags {
        let pair = |(key, value): (&String, &Value)| {
            (key.clone(), value.as_str().map_or(value.to_string(), str::to_owned))
        };
        ScriptFlags {
            settings: self.set.iter().map(pair).collect(),
            init: self.init.clone(),
            variables: self.vars.iter().map(pair).collect(),
        }
    }

    /// Puts these lines under `expect:` in place of the old ones, and leaves the rest. Returns whether that changed it.
    pub fn rewrite(&self, file: &Path, expected: &str) -> Result<bool, Failure> {
        let lines = Vec::from_iter(self.text.lines());
        let start = lines.iter().position(|line| line.starts_with(EXPECT));
        if start.is_none() && self.expect.is_some() {
            return Err(Failure::Refused(format!(
                "to have it written, put `{EXPECT}` at the start of a line"
            )));
        }
        let start = start.unwrap_or(lines.len());
        let is_next_key =
            |line: &&str| line.starts_with(|first: char| !first.is_whitespace() && first != '}');
        let end =
            lines.iter().skip(start + 1).position(is_next_key).map_or(lines.len(), |count| start + 1 + count);
        let text = [&lines[..start], &[EXPECT], &Vec::from_iter(expected.lines()), &lines[end..]]
            .concat()
            .join("\n")
            + "\n";
        if text != self.text {
            fs::write(file, &text).map_err(|error| Failure::Job(format!("cannot write it: {error}")))?;
        }
        Ok(text != self.text)
    }
}
