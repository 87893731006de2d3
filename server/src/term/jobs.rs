//! How users submit, update and remove jobs. Each call waits until it is done.

use std::sync::{Arc, mpsc};

use isobar_coordination::RecordKind;
use isobar_nimbus::master::{MasterEvent, Request, unix_time};
use isobar_nimbus::{JobState, Refusal, StateRules, UpdatedPlan};
use isobar_operator_state::Storage;

use super::Term;
use crate::api::{Answer, Script, Submission, Update};
use crate::config::Config;
use crate::job_handle::JobHandle;

type Result<T> = std::result::Result<T, Refusal>;

const MAX_NAME_CHARACTERS: usize = 64;

/// Text that cannot be the name of a job or a supervisor.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0:.80?} cannot be a name; use up to {MAX_NAME_CHARACTERS} letters, digits, '.', '_' and '-', starting with a letter or digit"
)]
pub struct InvalidName(String);

/// Checks the name of a job or a supervisor, which goes into paths, URLs and the store's keys as it is.
pub fn check_name(name: &str) -> std::result::Result<(), InvalidName> {
    let is_valid = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character))
        && name.len() <= MAX_NAME_CHARACTERS;
    if is_valid { Ok(()) } else { Err(InvalidName(name.to_owned())) }
}

impl Term {
    pub fn job(&self, name: &str) -> Result<Arc<JobHandle>> {
        let unknown = || {
            Refusal::Unknown(format!("there is no job {name:?}; `isobar list` shows those that there are"))
        };
        self.jobs.lock().get(name).cloned().ok_or_else(unknown)
    }

    /// It takes the place of a finished job of the same name, unless it `must_be_new`. One that could go on must be
    /// replaced on purpose.
    pub fn submit(
        self: &Arc<Self>,
        Submission { name, script, from_savepoint, drop_state, accept_partial_state, replace }: Submission,
        must_be_new: bool,
    ) -> Result<Answer> {
        check_name(&name).map_err(|error| Refusal::Invalid(error.to_string()))?;
        let script = self.reveal(script, None)?;
        let (mut plan, mut warnings) = self.config.planner.plan(&script)?;
        plan.versions.current = Some(script.into());
        plan.state_rules.accepts_partial_state = accept_partial_state;
        let savepoint = from_savepoint.map(|url| self.open_savepoint(&url)).transpose()?;

        let admission = self.admission.lock();
        let earlier = self.job(&name).ok();
        match earlier.as_ref().map(|job| job.report.lock().state) {
            Some(_) if must_be_new => {
                return Err(Refusal::Outdated(format!(
                    "there is a job called {name}; update it, or choose another name"
                )));
            }
            Some(state) if !state.is_over() => {
                return Err(Refusal::Conflict(format!(
                    "a job called {name} is running; update or stop it, or choose another name"
                )));
            }
            Some(state @ (JobState::Stopped | JobState::Failed)) if !replace && savepoint.is_none() => {
                return Err(Refusal::Conflict(format!(
                    "a job called {name} has {state}, and its checkpoints are kept; `isobar update` goes on from them, and \
 `isobar submit --replace` deletes them and starts again"
                )));
            }
            _ => {}
        }
        let job = JobHandle::new(&name, format!("{name}-{:08x}", rand::random::<u32>()));
        let mut checkpoints = job.checkpoints(&self.config);
        let (_, changes) = checkpoints.prepare(&plan, savepoint.as_ref(), drop_state)?;
        job.record(&*self.directory, None)?;
        let (reply, answer) = mpsc::channel();
        self.jobs.lock().insert(name, job.clone());
        self.start_master(&job, Some(MasterEvent::Request(Request::AwaitStart, reply)));
        drop(admission);

        if let Some(earlier) = earlier {
            let still_used = self.config.planner.leftovers(&plan);
            warnings.extend(
                self.leftovers(&earlier).into_iter().filter(|leftover| !still_used.contains(leftover)),
            );
            let _ = earlier.delete(&self.config);
        }
        // Whatever has become of it since, it was taken.
        let _ = job.wait_for(&answer);
        Ok(Answer { changes, warnings, ..job.answer() })
    }

    /// A job that has ended starts again, from its last checkpoint.
    pub fn update(self: &Arc<Self>, name: &str, update: Update, seen: Option<&str>) -> Result<Answer> {
        let Update { script, dry_run, drop_state, mut reset, declarative, .. } = update;
        let state_rules = StateRules {
            accepts_partial_state: update.accept_partial_state,
            reset_positions: update.reset_position,
            reset_watermarks: update.reset_watermark,
        };
        let job = self.job(name)?;
        job.require(seen)?;
        let script = self.reveal(script, Some(name))?;
        let stored = job.latest_checkpoint(&self.config)?;
        if declarative {
            let chosen = stored.plan.chosen();
            let has_text =
                stored.plan.versions.current.as_ref().is_some_and(|current| current.text == script.text);
            if has_text && chosen == script.settings && !state_rules.resets_any() {
                return Ok(Answer { unchanged: true, ..job.answer() });
            }
            reset = chosen.into_keys().collect();
        }
        let plan_script = |settings| Ok(self.config.planner.plan(&Script { settings, ..script.clone() })?);
        let UpdatedPlan { mut plan, mut warnings, kept_settings } =
            stored.plan.updated(&script.settings, &reset, plan_script)?;
        plan.follow(&stored.plan, script.into());
        plan.state_rules = state_rules;
        let changes = stored.changes_under(plan.clone())?;
        let admission = self.admission.lock();
        if !Arc::ptr_eq(&job, &self.job(name)?) {
            return Err(Refusal::Conflict(format!("the job {name} has been replaced meanwhile")));
        }
        job.require(seen)?;
        if !dry_run {
            changes.allow(drop_state)?;
            warnings.extend(changes.caveats.iter().cloned());
            let asked_at = unix_time();
            let (reply, answer) = mpsc::channel();
            let request = MasterEvent::Request(Request::Update(plan.into()), reply);
            let has_ended = job.report.lock().state.is_over();
            if has_ended {
                // The time since it ended was no outage.
                job.restore(&self.config)?;
                job.take_last_seen();
                self.start_master(&job, Some(request))
            } else {
                job.send(request)
            }
            drop(admission);
            job.wait_for(&answer)?;
            warnings.extend(job.failures_since(asked_at));
        }
        Ok(Answer { changes: Some(changes), kept_settings, warnings, ..job.answer() })
    }

    /// Ends a job at once, unless it has ended. Its checkpoints stay.
    pub fn kill(&self, name: &str, seen: Option<&str>) -> Result<Answer> {
        let job = self.job(name)?;
        job.require(seen)?;
        let has_ended = job.report.lock().state.is_over();
        if has_ended { Ok(job.answer()) } else { job.request(Request::Kill) }
    }

    /// Deletes an ended job, its checkpoints and its past.
    pub fn forget(&self, name: &str, seen: Option<&str>) -> Result<Answer> {
        let _admission = self.admission.lock();
        let job = self.job(name)?;
        job.require(seen)?;
        if !job.report.lock().state.is_over() {
            return Err(Refusal::Conflict(format!("the job {name} is running; stop or kill it first")));
        }
        self.directory.remove(RecordKind::Jobs, name)?;
        self.jobs.lock().remove(name);
        let warnings = self.leftovers(&job);
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        job.delete(&self.config)?;
        Ok(Answer { warnings, ..job.answer() })
    }

    /// What the job leaves outside. A savepoint may need it, so it is not removed.
    fn leftovers(&self, job: &JobHandle) -> Vec<String> {
        let last = job.latest_checkpoint(&self.config);
        last.map(|snapshot| self.config.planner.leftovers(&snapshot.plan)).unwrap_or_default()
    }

    /// A savepoint is the server's own, or in a folder that jobs may read.
    fn open_savepoint(&self, url: &str) -> Result<Storage> {
        let savepoints = self.config.storage.folder(Config::SAVEPOINTS);
        let own =
            url.trim_end_matches('/').strip_prefix(&savepoints.url_of("")).filter(|name| !name.contains('/'));
        if let Some(name) = own {
            return Ok(savepoints.folder(name));
        }
        let path = url.strip_prefix("file://").unwrap_or(url);
        if path.contains("://") {
            return Err(Refusal::Invalid(format!(
                "this server reads savepoints only from {}; copy it there",
                savepoints.url()
            )));
        }
        let path = self.config.sandbox.resolve(path.as_ref())?;
        if savepoints.local_path().is_none_or(|folder| path.parent() != Some(&folder)) {
            self.config.sandbox.admit(&path)?;
        }
        Storage::open(&path.to_string_lossy()).map_err(|error| Refusal::Invalid(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_plain_and_short() {
        assert!(check_name("orders_2.v-1").is_ok());
        for name in ["", ".hidden", "two words", &"n".repeat(MAX_NAME_CHARACTERS + 1)] {
            assert!(check_name(name).is_err(), "{name}");
        }
        let message = check_name("a/b").unwrap_err().to_string();
        assert!(message.starts_with(r#""a/b" cannot be a name; use up to 64 letters"#), "{message}");
    }
}
