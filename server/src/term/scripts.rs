//! Shows a job's script with a placeholder for each secret, puts the secrets back into an edit of it, and goes back
//! to the script before.

use std::collections::BTreeMap;
use std::sync::Arc;

use isobar_nimbus::{Refusal, ScriptFile, Versions, mask_secrets};
use isobar_operator_state::Key;

use super::Term;
use crate::api::{Answer, JobScript, Rollback, Script, ShownScript, Update};

type Result<T> = std::result::Result<T, Refusal>;

/// A placeholder is this, eight hexadecimal digits and `>`.
const HIDDEN: &str = "<hidden-";
const DIGITS: usize = 8;

impl Term {
    pub fn script(&self, name: &str) -> Result<JobScript> {
        let job = self.job(name)?;
        // A change that comes between these two then fails the caller's next request.
        let etag = job.report.lock().etag.clone();
        let plan = job.latest_checkpoint(&self.config)?.plan;
        let Versions { current, earlier, earlier_overrides, .. } = &plan.versions;
        Ok(JobScript {
            etag,
            current: self.shown(current.as_ref(), plan.chosen()),
            earlier: earlier.as_ref().map(|earlier| self.shown(Some(earlier), earlier_overrides.clone())),
        })
    }

    /// An update to the script and the overrides that the job had before its last one.
    pub fn roll_back(self: &Arc<Self>, name: &str, rollback: Rollback, seen: Option<&str>) -> Result<Answer> {
        let plan = self.job(name)?.latest_checkpoint(&self.config)?.plan;
        let Versions { earlier: Some(ScriptFile { file, text }), earlier_overrides, .. } = plan.versions
        else {
            return Err(Refusal::Conflict(format!("the job {name} has no earlier script to go back to")));
        };
        let reset =
            plan.choices.overrides.into_keys().filter(|key| !earlier_overrides.contains_key(key)).collect();
        let script = Script { file, text, settings: earlier_overrides };
        let Rollback { dry_run, drop_state, accept_partial_state } = rollback;
        self.update(
            name,
            Update { reset, dry_run, drop_state, accept_partial_state, ..Update::to(script) },
            seen,
        )
    }

    /// The script with the secrets of this job in place of their placeholders. Any other placeholder is refused.
    pub fn reveal(&self, mut script: Script, job: Option<&str>) -> Result<Script> {
        if let Some(name) = job.filter(|_| has_placeholder(&script.text)) {
            let Versions { current, earlier, .. } =
                self.job(name)?.latest_checkpoint(&self.config)?.plan.versions;
            for known in current.iter().chain(&earlier) {
                for (placeholder, secret) in self.hide(&known.text).1 {
                    script.text = script.text.replace(&placeholder, secret);
                }
            }
        }
        if has_placeholder(&script.text) {
            return Err(Refusal::Invalid(format!(
                "the script has a {HIDDEN}…> that stands for no secret of this job; write the secret in its place"
            )));
        }
        Ok(script)
    }

    fn shown(&self, script: Option<&ScriptFile>, mut settings: BTreeMap<String, String>) -> ShownScript {
        mask_secrets(&mut settings);
        for value in settings.values_mut().filter(|value| !self.config.planner.find_secrets(value).is_empty())
        {
            *value = "***".into();
        }
        ShownScript {
            file: script.and_then(|script| script.file.clone()),
            text: script.map(|script| self.hide(&script.text).0),
            settings,
        }
    }

    /// The text with placeholders, and what each stands for. They depend on the rest of the text, so they tell nothing
    /// of a secret, and those of another script fit none.
    fn hide<'a>(&self, text: &'a str) -> (String, Vec<(String, &'a str)>) {
        let secrets = self.config.planner.find_secrets(text);
        let starts = [0].into_iter().chain(secrets.iter().map(|secret| secret.end));
        let ends = secrets.iter().map(|secret| secret.start).chain([text.len()]);
        let open = Vec::from_iter(starts.zip(ends).map(|(start, end)| &text[start..end]));
        let first = Key::new(open.join("\0").as_bytes()).hash as u32;
        let placeholder = |at: usize| format!("{HIDDEN}{:0DIGITS$x}>", first.wrapping_add(at as u32));
        let hidden = Vec::from_iter(
            secrets.iter().enumerate().map(|(at, secret)| (placeholder(at), &text[secret.clone()])),
        );
        let placeholders = hidden.iter().map(|(placeholder, _)| placeholder.as_str()).chain([""]);
        (open.into_iter().zip(placeholders).flat_map(<[&str; 2]>::from).collect(), hidden)
    }
}

fn has_placeholder(text: &str) -> bool {
    let is_rest = |rest: &str| {
        rest.split_once('>')
            .is_some_and(|(digits, _)| digits.len() == DIGITS && u32::from_str_radix(digits, 16).is_ok())
    };
    text.split(HIDDEN).skip(1).any(is_rest)
}
