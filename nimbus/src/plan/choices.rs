//! What a user has chosen for a job outside its script, and how much of that outlives an update.
//!
//! A choice stays until it is reset, or until the script or a flag changes its key.

use std::collections::{BTreeMap, BTreeSet};

use isobar_optimizer::Objective;

use crate::Plan;

/// What `update --reset` calls the choices that are no settings. A component's name follows the first.
const EXECUTORS: &str = "executors.";
const WORKERS: &str = "workers";
const FROZEN: &str = "frozen";

/// The settings whose change overrules each of those.
const EXECUTOR_KEYS: [&str; 1] = ["parallelism.default"];
const WORKER_KEYS: [&str; 3] = ["topology.workers", "resources.min-workers", "resources.max-workers"];
const FREEZE_KEYS: [&str; 2] = ["optimizer.mode", "optimizer.policy"];

const SECRET_WORDS: [&str; 5] = ["pass", "secret", "token", "credential", "key"];

type Settings = BTreeMap<String, String>;

/// Where a job's settings came from.
#[derive(Clone, Default)]
pub struct Choices {
    pub of_script: Settings,
    /// From `--set` and from changes of the objective. They beat the script's.
    pub overrides: Settings,
    /// The least and the most workers that the settings allow, while `rescale` has pinned their number.
    pub unpinned_workers: Option<(usize, usize)>,
}

impl Choices {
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
        let own = self.choices.unpinned_workers.take().unwrap_or((limits.min_workers, limits.max_workers));
        (limits.min_workers, limits.max_workers) = count.map_or(own, |count| (count, count));
        self.choices.unpinned_workers = count.map(|_| own);
        self.job.workers = self.job.workers.clamp(limits.min_workers, limits.max_workers);
    }

    /// Each of the user's choices as a key and a value.
    fn chosen(&self) -> Settings {
        let mut chosen = self.choices.overrides.clone();
        for stage in &self.job.stages {
            chosen
                .extend(stage.pinned.map(|count| (format!("{EXECUTORS}{}", stage.name), count.to_string())));
        }
        chosen.extend(
            self.choices.unpinned_workers.map(|_| (WORKERS.into(), self.job.limits.max_workers.to_string())),
        );
        chosen.extend(self.frozen.then(|| (FROZEN.into(), "true".into())));
        chosen
    }

    /// The plan that follows this one, and the choices that it keeps. `plan` makes one from the new script
    /// with some overrides.
    pub fn updated<T>(
        &self,
        flags: &Settings,
        reset: &BTreeSet<String>,
        plan: impl Fn(Settings) -> Result<(Self, T), String>,
    ) -> Result<(Self, T, Settings), String> {
        let chosen = self.chosen();
        if let Some(unknown) = reset.iter().find(|key| !chosen.contains_key(*key)) {
            let keys = Vec::from_iter(chosen.keys().map(String::as_str)).join(", ");
            let known = if chosen.is_empty() { "nothing" } else { &keys };
            return Err(format!("there is no '{unknown}' to reset; the job keeps {known}"));
        }
        let with_flags = |kept: &Settings| kept.clone().into_iter().chain(flags.clone()).collect();
        let mut kept = self.choices.overrides.clone();
        kept.retain(|key, _| !reset.contains(key) && !flags.contains_key(key));
        let (mut next, mut beside) = plan(with_flags(&kept))?;

        let of_script = next.choices.of_script.clone();
        let count = kept.len();
        kept.retain(|key, _| of_script.get(key) == self.choices.of_script.get(key));
        if kept.len() < count {
            (next, beside) = plan(with_flags(&kept))?;
        }

        let setting = |plan: &Self, key: &str| {
            plan.choices.overrides.get(key).or(plan.choices.of_script.get(key)).cloned()
        };
        let is_changed = |key: &&str| setting(self, key) != setting(&next, key);
        let [executors_stay, workers_stay, freeze_stays] =
            [&EXECUTOR_KEYS[..], &WORKER_KEYS, &FREEZE_KEYS].map(|keys| !keys.iter().any(is_changed));
        for stage in next.job.stages.iter_mut().filter(|stage| executors_stay && !stage.fixed) {
            let old = self.job.stages.iter().find(|old| old.name == stage.name);
            let is_reset = reset.contains(&format!("{EXECUTORS}{}", stage.name));
            stage.pinned =
                old.and_then(|old| old.pinned).filter(|count| !is_reset && *count <= stage.max_executors);
        }
        if workers_stay && !reset.contains(WORKERS) && self.choices.unpinned_workers.is_some() {
            next.pin_workers(Some(self.job.limits.max_workers));
        }
        next.frozen = self.frozen && freeze_stays && !reset.contains(FROZEN);

        let mut kept = next.chosen();
        kept.retain(|key, _| !flags.contains_key(key));
        // A topology's parameter may be a password.
        for (_, value) in kept
            .iter_mut()
            .filter(|(key, _)| SECRET_WORDS.iter().any(|word| key.to_lowercase().contains(word)))
        {
            *value = "***".into();
        }
        Ok((next, beside, kept))
    }
}
