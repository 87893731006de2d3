//! What `SET` and `--set` have said, and the plan that follows from it.
//!
//! [`keys`] lists the settings, [`values`] reads their values, and [`candidates`] reads `optimizer.candidates`.
//! [`flink_only`] lists those of Flink's that are refused.

pub mod candidates;
mod flink_only;
mod keys;
pub mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use isobar_dataflow::{
    Component, ComponentId, EventTime, Grouping, Input, KeyGroups, Pace, Readers, Role, Topology,
};
use isobar_nimbus::{Accuracy, Choices, Plan, PolicyChoice, Samples};
use isobar_optimizer::{Job, Limits, Stage};
use isobar_security::{Sandbox, SandboxError};
use isobar_server::check_name;
use isobar_sql::{PlanOptions, Planned, Script, Setting, SqlError};
use isobar_types::date_pattern::Pattern;
use isobar_types::nearest;

use crate::input::InputError;
use crate::input::dialect::Dialect;
use crate::input::trace::Trace;
use crate::machine;
use candidates::CandidateError;
use keys::KEYS;
use values::ValueError;

/// A component's name follows.
const PIN_PREFIX: &str = "topology.pin.";

/// A setting that is wrong by itself, or beside another.
#[derive(Debug, thiserror::Error)]
pub enum SettingError {
    #[error("'{key}' is wrong: {why}")]
    Value { key: String, why: ValueError },
    #[error("'{key}' changes results in Flink, and isobar does not have it; remove it, and {advice}")]
    FlinkOnly { key: String, advice: &'static str },
    #[error("'{key}' must name a supervisor, and {why}")]
    PinnedSupervisor { key: String, why: String },
    #[error("'{PIN_PREFIX}{component}' names no component; the job has {known}")]
    PinnedComponent { component: String, known: String },
    #[error("'{least}' is more than '{most}'; change one of them")]
    Bounds { least: &'static str, most: &'static str },
    #[error(
        "{what} is {tasks}, and the job has only {groups} key groups; set 'pipeline.max-parallelism' to {tasks} or more"
    )]
    TooFewKeyGroups { what: String, tasks: usize, groups: usize },
    #[error("'optimizer.candidates' is wrong: {0}")]
    Candidates(#[from] CandidateError),
    #[error("'optimizer.samples' is wrong: {0}")]
    Samples(SandboxError),
    #[error("'source.rate' and 'source.rate-trace' are both set; keep one")]
    RateAndTrace,
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Trace(#[from] InputError),
}

/// Every setting of a job, each at its default until it is applied.
pub struct Settings {
    /// Without its stages, which come from the plan.
    pub job: Job,
    pub planning: PlanOptions,
    pub policy: PolicyChoice,
    advises: bool,
    accuracy: Accuracy,
    candidates: String,
    pub samples: Samples,
    drill_interval: Option<Duration>,
    drill_seed: u64,
    workers: Option<usize>,
    key_groups: KeyGroups,
    pins: BTreeMap<String, String>,
    checkpoint_interval: Duration,
    max_time_ahead: Duration,
    pub choices: Choices,
    pub warnings: Vec<String>,
    rate: Option<f64>,
    trace: Option<PathBuf>,
    trace_peak: Option<f64>,
    trace_speed: f64,
    trace_dialect: Dialect,
    trace_pattern: Option<Pattern>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            job: Job::default(),
            planning: PlanOptions::default(),
            policy: PolicyChoice::Learned,
            advises: false,
            accuracy: Accuracy::default(),
            candidates: String::new(),
            samples: Samples::Unsaid,
            drill_interval: None,
            drill_seed: 0,
            workers: None,
            key_groups: KeyGroups::DEFAULT,
            pins: BTreeMap::new(),
            checkpoint_interval: Duration::from_secs(10),
            max_time_ahead: EventTime::MAX_AHEAD,
            choices: Choices::default(),
            warnings: Vec::new(),
            rate: None,
            trace: None,
            trace_peak: None,
            trace_speed: 1.0,
            trace_dialect: Dialect { are_settings: true, ..Dialect::default() },
            trace_pattern: None,
        }
    }
}

impl Settings {
    /// Those that the script sets and nothing overrides, and what is wrong with any. `place` names a line.
    pub fn of_script(
        script: &Script,
        place: impl Fn(usize) -> String,
        overrides: &BTreeMap<String, String>,
    ) -> (Self, Vec<SqlError>) {
        let mut settings = Self::default();
        settings.choices.of_script =
            script.settings.iter().map(|setting| (setting.key.clone(), setting.value.clone())).collect();
        settings.choices.overrides = overrides.clone();
        let own = script.settings.iter().filter(|setting| !overrides.contains_key(&setting.key));
        let mut faults = Vec::new();
        for Setting { key, value, at } in own {
            if let Err(error) = settings.apply(key, value, &place(at.line)) {
                faults.push(SqlError { at: *at, message: error.to_string() });
            }
        }
        (settings, faults)
    }

    pub fn knows(key: &str) -> bool {
        key.starts_with(PIN_PREFIX) || KEYS.iter().any(|(known, _)| *known == key)
    }

    /// Whether a key may be one of ours, mistyped.
    pub fn resembles(key: &str) -> bool {
        nearest(key, KEYS.iter().map(|(known, _)| *known)).is_some_and(|(near, is_close)| {
            is_close && near.split('.').next() == key.split('.').next() && !key.starts_with("topology.")
        })
    }

    /// An unknown key is only a warning, since a Flink script has many that mean nothing here.
    pub fn apply(&mut self, key: &str, value: &str, place: &str) -> Result<(), SettingError> {
        if let Some((_, apply)) = KEYS.iter().find(|(known, _)| *known == key) {
            return apply(self, value.trim()).map_err(|why| SettingError::Value { key: key.into(), why });
        }
        if let Some(component) = key.strip_prefix(PIN_PREFIX) {
            self.pins.insert(component.to_owned(), value.trim().to_owned());
            return check_name(value.trim())
                .map_err(|why| SettingError::PinnedSupervisor { key: key.into(), why: why.to_string() });
        }
        if let Some(advice) = flink_only::refusal(key, value.trim()) {
            return Err(SettingError::FlinkOnly { key: key.into(), advice });
        }
        let (nearest, _) = nearest(key, KEYS.iter().map(|(known, _)| *known)).unwrap_or_default();
        self.warnings.push(format!(
            "{place}: the setting '{key}' is unknown and has no effect; the nearest is '{nearest}'."
        ));
        Ok(())
    }

    /// Also gives the warnings.
    pub fn into_plan(
        mut self,
        planned: Planned,
        digest: String,
        sandbox: Option<&Sandbox>,
    ) -> Result<(Plan, Vec<String>), SettingError> {
        let pace = self.pace(sandbox)?;
        self.check_key_groups(&planned.topology)?;
        let with_stages = |Planned { mut topology, backlogged, .. }| {
            self.apply_to(&mut topology);
            let stage = |(id, component): (_, &Component)| {
                let stage = stage(&topology, id, pace.is_none() && backlogged.contains(&id));
                Stage { spreads: stage.spreads && !self.pins.contains_key(&component.name), ..stage }
            };
            let stages = Vec::from_iter(topology.iter().map(stage));
            (topology, stages)
        };
        let mut alternatives = Vec::from_iter(planned.into_all().into_iter().map(with_stages));
        // The settings may name a component that only the script as it is written has.
        let fitting = alternatives.iter().position(|(_, stages)| self.job(stages.clone()).is_ok());
        let (topology, stages) = alternatives.remove(fitting.unwrap_or(0));
        let job = self.job(stages)?;
        for Component { name, traits, .. } in &topology.components {
            self.warnings.extend(traits.fixed.iter().map(|why| format!("{name} is not rescaled: {why}.")));
        }
        if let (Samples::In(place), Some(sandbox)) = (&mut self.samples, sandbox) {
            sandbox.admit(place.as_ref()).map_err(SettingError::Samples)?;
            *place = sandbox.resolve(place.as_ref())?.display().to_string();
        }
        let drill =
            self.drill_interval.map(|interval| PolicyChoice::Drill { interval, seed: self.drill_seed });
        let plan = Plan {
            topology,
            alternatives,
            digest,
            job,
            policy: drill.unwrap_or(self.policy),
            advises: self.advises,
            frozen: false,
            accuracy: self.accuracy,
            samples: self.samples,
            pace,
            pins: self.pins,
            checkpoint_interval: self.checkpoint_interval,
            choices: self.choices,
            versions: Default::default(),
            state_rules: Default::default(),
        };
        Ok((plan, self.warnings))
    }

    fn apply_to(&self, topology: &mut Topology) {
        topology.set_key_groups(self.key_groups);
        for component in &mut topology.components {
            if let Role::Spout { event_time: Some(rule) } = &mut component.role {
                rule.max_ahead = self.max_time_ahead;
            }
            // A drill is to try all of a sink's tasks, however few the rows are.
            component.traits.gathers_small_loads &= self.drill_interval.is_none();
        }
    }

    /// Each task needs a key group.
    fn check_key_groups(&self, topology: &Topology) -> Result<(), SettingError> {
        let groups = self.key_groups.count();
        let asked = topology.components.iter().map(|component| {
            let addressed = component.inputs.iter().filter_map(|input| match &input.grouping {
                Grouping::Direct(tasks) => Some(tasks.clone().count()),
                _ => None,
            });
            (
                format!("the parallelism of {}", component.name),
                addressed.chain(component.traits.parallelism).max(),
            )
        });
        let default = ("'parallelism.default'".to_owned(), self.job.initial_executors);
        match asked.chain([default]).find(|(_, tasks)| *tasks > Some(groups)) {
            Some((what, Some(tasks))) => Err(SettingError::TooFewKeyGroups { what, tasks, groups }),
            _ => Ok(()),
        }
    }

    /// The job as the optimizer sees it, once the settings are known to agree with each other.
    pub fn job(&self, stages: Vec<Stage>) -> Result<Job, SettingError> {
        let names: Vec<_> = stages.iter().map(|stage| stage.name.as_str()).collect();
        if let Some(unknown) = self.pins.keys().find(|pinned| !names.contains(&pinned.as_str())) {
            return Err(SettingError::PinnedComponent {
                component: unknown.clone(),
                known: names.join(", "),
            });
        }
        let Limits { min_cores, max_cores, min_workers, max_workers, .. } = self.job.limits;
        let workers = self.workers.unwrap_or(min_workers);
        for (least, most, is_wrong) in [
            (
                "resources.min-cores",
                "resources.max-cores",
                max_cores.is_some_and(|most| min_cores > most as f64),
            ),
            ("resources.min-workers", "resources.max-workers", min_workers > max_workers),
            ("resources.min-workers", "topology.workers", min_workers > workers),
            ("topology.workers", "resources.max-workers", workers > max_workers),
        ] {
            if is_wrong {
                return Err(SettingError::Bounds { least, most });
            }
        }
        let mut job =
            Job { stages, workers, cores: max_cores.unwrap_or_else(machine::threads), ..self.job.clone() };
        if !self.pins.is_empty() {
            job.limits.min_workers = workers;
            job.limits.max_workers = workers;
        }
        job.candidates = candidates::parse_all(&self.candidates, &job)?;
        Ok(Job { workers: job.candidates.first().map_or(workers, |first| first.workers), ..job })
    }

    fn pace(&self, sandbox: Option<&Sandbox>) -> Result<Option<Pace>, SettingError> {
        match (&self.trace, self.rate) {
            (Some(_), Some(_)) => Err(SettingError::RateAndTrace),
            (Some(path), None) => {
                if let Some(sandbox) = sandbox {
                    sandbox.admit(path)?;
                }
                let trace = Trace::read(path, &self.trace_dialect, self.trace_pattern.as_ref())?;
                Ok(Some(trace.pace(self.trace_peak, self.trace_speed)?))
            }
            (None, rate) => Ok(rate.map(Pace::steady)),
        }
    }
}

/// A component as the optimizer sees it.
fn stage(topology: &Topology, id: ComponentId, backlogged: bool) -> Stage {
    let is_selective = |input: &Input| {
        let mut streams = topology.readers(input.from).map(|(id, at)| topology[id].inputs[at].stream);
        matches!(input.grouping, Grouping::All | Grouping::Direct(_)) || streams.any(|stream| stream > 0)
    };
    let component @ Component { operator, traits, .. } = &topology[id];
    let spawns = operator.kind == isobar_topologies::SHELL_KIND;
    let has_one_reader = component.is_spout() && traits.readers == Readers::One;
    Stage {
        name: component.name.clone(),
        // A profile discards what the job would write, and is still of the same job.
        kind: if matches!(component.role, Role::Sink) && !traits.waits {
            "sink".into()
        } else {
            operator.kind.clone()
        },
        inputs: component.inputs.iter().map(|input| input.from.0).collect(),
        max_executors: component.max_executors,
        pinned: None,
        keyed: component.is_keyed(),
        backlogged,
        initial_executors: traits.parallelism,
        fixed: traits.fixed.is_some() || traits.is_pinned,
        waits: traits.waits,
        selective: component.inputs.iter().any(is_selective),
        spawns,
        windowed: isobar_relational::is_windowed(operator),
        spreads: !spawns && traits.parallelism.is_none() && !has_one_reader,
    }
}
