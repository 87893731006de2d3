//! What a user has chosen for a job outside its script, and how much of that outlives an update.
//!
//! A choice stays until it is reset, or until the script or a flag changes its key.

use std::collections::{BTreeMap, BTreeSet};

use isobar_optimizer::Objective;

use crate::{Plan, Refusal};

/// What `update --reset` calls the choices that are no settings. A component's name follows the first.
const EXECUTORS: &str = "executors.";
const WORKERS: &str = "workers";
const FROZEN: &str = "frozen";

/// The settings whose change overrules each of those.
const EXECUTOR_KEYS: [&str; 1] = ["parallelism.default"];
const WORKER_KEYS: [&str; 3] = ["topology.workers", "resources.min-workers", "resources.max-workers"];
const FREEZE_KEYS: [&str; 2] = ["optimizer.mode", "optimizer.policy"];

/// A topology's parameter may be a password, so the value of a key with one of these in it is not shown.
const SECRET_WORDS: [&str; 5] = ["pass", "secret", "token", "credential", "key"];

type Settings = BTreeMap<String, String>;

/// Where a job's settings came from.
#[derive(Clone, Default)]
pub struct Choices {
    /// From the script's own `SET` statements.
    pub of_script: Settings,
    /// From `--set` and from changes of the objective. They beat the script's.
    pub overrides: Settings,
    /// The least and the most workers that the settings allow, while `rescale` has pinned their number.
    pub unpinned_workers: Option<(usize, usize)>,
}

/// The plan that follows an update.
pub struct UpdatedPlan {
    /// From the new script, with the choices that outlive the update.
    pub plan: Plan,
    /// What the planner had to say of the script.
    pub warnings: Vec<String>,
    /// The earlier choices that it keeps, by key, with secrets masked.
    pub kept_settings: Settings,
}

impl Choices {
    /// The value in force, if the script or the user has given one.
    pub(super) fn setting(&self, key: &str) -> Option<&String> {
        self.overrides.get(key).or(self.of_script.get(key))
    }

    /// Keeps what differs between two objectives as overrides.
    pub(crate) fn note_objective(&mut self, old: &Objective, new: &Objective) {
        if new.latency != old.latency {
            self.overrides.insert("slo.latency".into(), format!("{} ms", new.latency.as_secs_f64() * 1e3));
        }
        if new.statistic != old.statistic {
            self.overrides.insert("slo.latency.statistic".into(), new.statistic.to_string());
        }
        if new.throughput != old.throughput {
            self.overrides.insert(
                "slo.throughput".into(),
                new.throughput.map_or("none".into(), |rate| rate.to_string()),
            );
        }
    }
}

impl Plan {
    /// `None` gives the number back to the optimizer.
    pub(crate) fn pin_workers(&mut self, count: Option<usize>) {
        let limits = &mut self.job.limits;
        let unpinned =
            self.choices.unpinned_workers.take().unwrap_or((limits.min_workers, limits.max_workers));
        let (least, most) = count.map_or(unpinned, |count| (count, count));
        limits.min_workers = least;
        limits.max_workers = most;
        self.choices.unpinned_workers = count.map(|_| unpinned);
        self.job.workers = self.job.workers.clamp(limits.min_workers, limits.max_workers);
    }

    /// Each of the user's choices as a key and a value.
    pub fn chosen(&self) -> Settings {
        let mut chosen = self.choices.overrides.clone();
        for stage in &self.job.stages {
            if let Some(count) = stage.pinned {
                chosen.insert(format!("{EXECUTORS}{}", stage.name), count.to_string());
            }
        }
        if self.choices.unpinned_workers.is_some() {
            chosen.insert(WORKERS.into(), self.job.limits.max_workers.to_string());
        }
        if self.frozen {
            chosen.insert(FROZEN.into(), "true".into());
        }
        chosen
    }

    /// The plan that follows this one, under the update's `flags` and without the choices that it `reset`s.
    /// `plan_script` plans the new script with some overrides, and also gives its warnings.
    pub fn updated(
        &self,
        flags: &Settings,
        reset: &BTreeSet<String>,
        plan_script: impl Fn(Settings) -> Result<(Self, Vec<String>), Refusal>,
    ) -> Result<UpdatedPlan, Refusal> {
        self.check_reset(reset)?;
        let with_flags = |kept: &Settings| kept.clone().into_iter().chain(flags.clone()).collect();
        let mut kept = self.choices.overrides.clone();
        kept.retain(|key, _| !reset.contains(key) && !flags.contains_key(key));
        let (mut plan, mut warnings) = plan_script(with_flags(&kept))?;

        // Which keys the script has changed is known only once it has been planned.
        let count = kept.len();
        kept.retain(|key, _| plan.choices.of_script.get(key) == self.choices.of_script.get(key));
        if kept.len() < count {
            (plan, warnings) = plan_script(with_flags(&kept))?;
        }
        plan.inherit_pins_and_freeze(self, reset);

        let mut kept_settings = plan.chosen();
        kept_settings.retain(|key, _| !flags.contains_key(key));
        mask_secrets(&mut kept_settings);
        Ok(UpdatedPlan { plan, warnings, kept_settings })
    }

    /// Only what has been chosen can be reset.
    fn check_reset(&self, reset: &BTreeSet<String>) -> Result<(), Refusal> {
        let chosen = self.chosen();
        let Some(unknown) = reset.iter().find(|key| !chosen.contains_key(*key)) else { return Ok(()) };
        let keys = Vec::from_iter(chosen.keys().map(String::as_str)).join(", ");
        let known = if chosen.is_empty() { "nothing" } else { &keys };
        Err(Refusal::Invalid(format!("there is no '{unknown}' to reset; the job keeps {known}")))
    }

    /// Takes over the choices that are no settings, unless they are reset or a changed setting overrules them.
    fn inherit_pins_and_freeze(&mut self, old: &Self, reset: &BTreeSet<String>) {
        let are_unchanged =
            |keys: &[&str]| keys.iter().all(|key| old.choices.setting(key) == self.choices.setting(key));
        let executors_stay = are_unchanged(&EXECUTOR_KEYS);
        let workers_stay = are_unchanged(&WORKER_KEYS) && !reset.contains(WORKERS);
        let freeze_stays = are_unchanged(&FREEZE_KEYS) && !reset.contains(FROZEN);
        for stage in self.job.stages.iter_mut().filter(|stage| executors_stay && !stage.fixed) {
            let namesake = old.job.stages.iter().find(|old| old.name == stage.name);
            let is_reset = reset.contains(&format!("{EXECUTORS}{}", stage.name));
            stage.pinned = namesake
                .and_then(|old| old.pinned)
                .filter(|count| !is_reset && *count <= stage.max_executors);
        }
        if workers_stay && old.choices.unpinned_workers.is_some() {
            self.pin_workers(Some(old.job.limits.max_workers));
        }
        self.frozen = old.frozen && freeze_stays;
    }
}

/// Puts stars for each value whose key looks like a secret's.
pub fn mask_secrets(settings: &mut Settings) {
    for (key, value) in settings {
        if SECRET_WORDS.iter().any(|word| key.to_lowercase().contains(word)) {
            *value = "***".into();
        }
    }
}
