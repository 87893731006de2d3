//! Keeps an attempt in the shape that its policy, its user and the cluster ask for.
//!
//! One decision passes through these files in turn:
//!
//! 1. `measurement`: every worker is asked for its metrics, and the answers are added up.
//! 2. `sample`: the sum is put into the optimizer's terms.
//! 3. `decision`: the policy is shown the sample, and its move is carried out, given as advice, or dropped.
//! 4. `reconfiguration`: workers are added if need be, and the tasks of the new sizing are placed on them.
//! 5. `migration`: state moves to that placement in small steps, each of which the master's `attempt` runs.
//!
//! Beside that path, `key_spread` tells how finely each input could be divided, and `balancer` finds key groups that
//! should change tasks. `policy_runner` holds the policy and survives its panics, and `sample_store` keeps what it has
//! learned between jobs. `shedding` gives up accuracy once the job can grow no more.

mod balancer;
mod decision;
mod key_spread;
pub(crate) mod measurement;
mod migration;
pub(crate) mod policy_runner;
mod reconfiguration;
mod sample;
pub(crate) mod sample_store;
mod shedding;

use std::time::Duration;

use isobar_optimizer::Sizing;

use crate::Plan;
use crate::checkpoints::JobSnapshot;
use crate::cluster::Cluster;
use crate::master::attempt::Attempt;
use crate::report::builder::ReportBuilder;
use balancer::Balancer;
use key_spread::KeySpread;
use measurement::MeasurementRound;
use migration::Migration;
use policy_runner::PolicyRunner;
use shedding::LoadShedder;

/// How often a job looks for the workers that it lacks, and for those that must leave.
const RECONCILE_INTERVAL: Duration = Duration::from_millis(250);

/// Measures one attempt and changes its shape, one reconfiguration at a time.
pub struct SizingController {
    /// The round that is under way.
    round: Option<MeasurementRound>,
    next_round: Duration,
    /// Whether the job has been measured since it last changed shape.
    pub is_reported: bool,
    shedder: LoadShedder,
    balancer: Balancer,
    key_spread: KeySpread,
    /// When the policy's last warning leaves the report, on the job's clock.
    warning_expires: Duration,
    /// Why the tasks must be placed anew, if they must.
    placement_reason: Option<String>,
    /// The sizing to give them then, if it is not the one that they have.
    requested_sizing: Option<Sizing>,
    next_reconcile: Duration,
    migration: Option<Migration>,
    /// How far to cut batches during a migration, and whether they are cut now.
    quick_batch_rows: usize,
    has_quick_batches: bool,
}

/// The parts of a master that its [`SizingController`] works on.
pub struct SizingContext<'a> {
    pub attempt: &'a mut Attempt,
    pub job: &'a mut JobSnapshot,
    pub report_builder: &'a mut ReportBuilder,
    pub policy_runner: &'a mut PolicyRunner,
    pub cluster: &'a mut dyn Cluster,
}

impl SizingController {
    pub fn new(policy_runner: &PolicyRunner, plan: &Plan, now: Duration) -> Self {
        Self {
            round: None,
            next_round: now + policy_runner.interval(),
            is_reported: false,
            shedder: LoadShedder::new(plan),
            balancer: Balancer::default(),
            key_spread: KeySpread::default(),
            warning_expires: Duration::ZERO,
            placement_reason: None,
            requested_sizing: None,
            next_reconcile: now + RECONCILE_INTERVAL,
            migration: None,
            quick_batch_rows: usize::MAX,
            has_quick_batches: false,
        }
    }

    /// Whether a reconfiguration is under way, or has been requested.
    pub fn is_moving(&self) -> bool {
        self.migration.is_some() || self.placement_reason.is_some()
    }

    pub fn is_measuring(&self) -> bool {
        self.round.is_some()
    }
}
