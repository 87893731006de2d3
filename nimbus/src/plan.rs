//! A job as nimbus is given it, and as its checkpoints hold it.
//!
//! `choices` has what a user has changed outside the script, and how much of that outlives an update. `versions`
//! has the script itself.

pub(crate) mod choices;
pub(crate) mod versions;

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_adaptation::Strategy;
use isobar_dataflow::{KeyGroups, Pace, Topology};
use isobar_evolution::StateRules;
use isobar_optimizer::{Drill, Job, Learned, Off, Policy, ProfilePolicy, Rates, SampleHistory, Stage};

use choices::Choices;
use versions::Versions;

const MAX_PARALLELISM: &str = "pipeline.max-parallelism";

/// All that a master needs to run a job: its topology, and the settings that say how.
#[derive(Clone)]
pub struct Plan {
    /// The spouts, bolts and sinks.
    pub topology: Topology,
    /// Other topologies for the same script, each with its stages. The state of an earlier job may fit only one of them.
    pub alternatives: Vec<(Topology, Vec<Stage>)>,
    /// Stands for what the topology was planned from. While it stays the same, no state is dropped.
    pub digest: String,
    /// The topology as the optimizer sees it, with the objective and the limits.
    pub job: Job,
    /// What sizes the job.
    pub policy: PolicyChoice,
    /// Whether the policy's moves are only ever advice.
    pub advises: bool,
    /// Whether they are only advice until the user unfreezes the job.
    pub frozen: bool,
    /// How accuracy is traded for speed under overload.
    pub accuracy: Accuracy,
    /// Where what the policy learns is kept.
    pub samples: Samples,
    /// The rate at which every spout releases rows, in place of its own options.
    pub pace: Option<Pace>,
    /// The supervisor that a component must run on, by the component's name.
    pub pins: BTreeMap<String, String>,
    /// The time from the start of one checkpoint to the start of the next.
    pub checkpoint_interval: Duration,
    /// Which settings came from the script, and which from its user.
    pub choices: Choices,
    /// Its script, and the one before.
    pub versions: Versions,
    /// How it is to take over the state of the job before it.
    pub state_rules: StateRules,
}

impl Plan {
    /// Also leaves no component more executors than there are groups.
    pub fn set_key_groups(&mut self, key_groups: KeyGroups) {
        let alternatives = self.alternatives.iter_mut().map(|(topology, stages)| (topology, stages));
        for (topology, stages) in alternatives.chain([(&mut self.topology, &mut self.job.stages)]) {
            topology.set_key_groups(key_groups);
            for stage in stages {
                stage.max_executors = stage.max_executors.min(key_groups.count());
            }
        }
    }

    /// Says so if the plan asks for other key groups than the job was first started with, which it keeps.
    pub fn key_groups_warning(&self, first: &Self) -> Option<String> {
        let kept = first.topology.key_groups;
        let is_asked_for = self.choices.setting(MAX_PARALLELISM).is_some();
        (is_asked_for && self.topology.key_groups != kept).then(|| {
            format!("'{MAX_PARALLELISM}' stays {}, as at the job's first start; to change it, start the job afresh.", kept.count())
        })
    }
}

/// Which of the optimizer's policies sizes a job.
#[derive(Clone, Copy, PartialEq)]
pub enum PolicyChoice {
    /// The job keeps the size that it starts with.
    Off,
    /// Sizes each component by its measured rate and busy time.
    Rates,
    /// Chooses the cheapest sizing that its models predict to meet the objective.
    Learned,
    /// Tries one sizing after another to gather samples, for `isobar profile`.
    Tour,
    /// Rescales at random, to test migration.
    Drill {
        /// The time between two moves.
        interval: Duration,
        /// The same seed gives the same moves.
        seed: u64,
    },
}

/// How the parameters that components offer are steered.
#[derive(Clone, Copy)]
pub struct Accuracy {
    /// With none, each keeps its first value.
    pub strategy: Option<Strategy>,
    /// How long a value is observed before each decision.
    pub period: Duration,
}

impl Default for Accuracy {
    fn default() -> Self {
        Self { strategy: Some(Strategy::default()), period: Duration::from_secs(1) }
    }
}

/// Where what the optimizer learns is kept.
#[derive(Clone, Default)]
pub enum Samples {
    /// The user did not say. Nothing is kept unless whoever starts the job gives a place.
    #[default]
    Unsaid,
    /// The user asked that nothing be kept.
    Nowhere,
    /// In the folder at this path or URL.
    In(String),
}

impl Samples {
    /// Gives the usual place, if the user named none.
    pub fn or_in(&mut self, place: Option<String>) {
        if let (Self::Unsaid, Some(place)) = (&self, place) {
            *self = Self::In(place);
        }
    }
}

impl PolicyChoice {
    /// A new policy of this kind. Those that learn start from `past`.
    pub fn build(self, job: Job, past: &SampleHistory) -> Box<dyn Policy> {
        match self {
            Self::Off => Box::new(Off),
            Self::Rates => Box::new(Rates::new(job)),
            Self::Learned => Box::new(Learned::new(job, past)),
            Self::Tour => Box::new(ProfilePolicy::new(job, past)),
            Self::Drill { interval, seed } => Box::new(Drill::new(job, interval, seed)),
        }
    }

    /// What settings and reports call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Rates => "rates",
            Self::Learned => "learned",
            Self::Tour => "profile",
            Self::Drill { .. } => "drill",
        }
    }
}
