//! A job as nimbus is given it, and as its checkpoints hold it.

pub(crate) mod choices;

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_adaptation::Strategy;
use isobar_dataflow::{Pace, Topology};
use isobar_optimizer::{Drill, Job, Learned, Off, Past, Policy, Rates, Tour};

use crate::Choices;

#[derive(Clone)]
pub struct Plan {
    pub topology: Topology,
    /// The same with microseconds for its nanoseconds, if it has any. State of format 1 fits only this one.
    pub in_micros: Option<Topology>,
    /// Stands for what the topology was planned from. While it stays the same, no state is dropped.
    pub digest: String,
    /// The topology as the optimizer sees it, with the objective and the limits.
    pub job: Job,
    pub policy: PolicyChoice,
    /// The policy's moves are only advice: always, or until the user thaws it.
    pub advises: bool,
    pub frozen: bool,
    pub accuracy: Accuracy,
    pub samples: Samples,
    pub pace: Option<Pace>,
    /// The supervisor that a component must run on, by the component's name.
    pub pins: BTreeMap<String, String>,
    pub checkpoint_interval: Duration,
    pub choices: Choices,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PolicyChoice {
    Off,
    Rates,
    Learned,
    Tour,
    Drill { interval: Duration, seed: u64 },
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
    Nowhere,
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
    pub fn build(self, job: Job, past: &Past) -> Box<dyn Policy> {
        match self {
            Self::Off => Box::new(Off),
            Self::Rates => Box::new(Rates::new(job)),
            Self::Learned => Box::new(Learned::new(job, past)),
            Self::Tour => Box::new(Tour::new(job, past)),
            Self::Drill { interval, seed } => Box::new(Drill::new(job, interval, seed)),
        }
    }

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
