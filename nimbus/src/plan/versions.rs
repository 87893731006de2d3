//! The script that a server's job runs, and the one that it ran before.

use std::collections::BTreeMap;

use crate::Plan;

/// A job of `isobar run`, or one that the first release stored, has no script here.
#[derive(Clone, Default)]
pub struct Versions {
    /// What the plan was made from.
    pub current: Option<ScriptFile>,
    /// What a rollback goes back to.
    pub earlier: Option<ScriptFile>,
    /// The overrides that the earlier one ran with.
    pub earlier_overrides: BTreeMap<String, String>,
    /// How many changes users have made to the job, of any kind.
    pub revision: u64,
}

/// A script as it was sent, with any secrets that are written in it.
#[derive(Clone, PartialEq, Eq)]
pub struct ScriptFile {
    /// What messages call it.
    pub file: Option<String>,
    /// SQL or Flux.
    pub text: String,
}

impl Plan {
    /// Notes that this plan is of `script`, and takes the place of `old`. One that only resumes the job is no new version.
    pub fn follow(&mut self, old: &Self, script: ScriptFile) {
        let is_same_text = old.versions.current.as_ref().is_some_and(|current| current.text == script.text);
        self.versions = old.versions.clone();
        let replaced = self.versions.current.replace(script);
        if !is_same_text || self.choices.overrides != old.choices.overrides {
            self.versions.earlier = replaced;
            self.versions.earlier_overrides = old.choices.overrides.clone();
        }
    }
}
