//! Asks every worker for its measurements, and makes one of their answers.

use std::collections::BTreeSet;
use std::time::Duration;

use isobar_coordination::{Measurement, Order};
use isobar_protocol::WorkerId;

use crate::master::worker_set::WorkerSet;
use crate::scheduling::cluster::Cluster;

#[derive(Default)]
pub struct Round {
    awaited: BTreeSet<WorkerId>,
    /// Its CPU time is only what was used since the last round.
    pub sum: Measurement,
    /// Whether a step was in flight, so that some counts may have been seen twice, or not at all.
    pub disturbed: bool,
}

impl Round {
    pub fn begin(worker_set: &WorkerSet, disturbed: bool, cluster: &mut dyn Cluster) -> Self {
        worker_set.order(&Order::Measure, cluster);
        Self { awaited: worker_set.working().collect(), disturbed, ..Self::default() }
    }

    /// Returns whether the round is complete.
    pub fn add(&mut self, worker: WorkerId, measurement: Measurement, worker_set: &mut WorkerSet) -> bool {
        let Some(member) = worker_set.members.get_mut(&worker).filter(|_| self.awaited.remove(&worker))
        else {
            return false;
        };
        let (sum, usage) = (&mut self.sum, measurement.usage);
        let cpu_before: Duration = std::mem::replace(&mut member.usage, usage).cpu;
        sum.usage.cpu += usage.cpu.saturating_sub(cpu_before);
        sum.usage.rss_bytes += usage.rss_bytes;
        sum.usage.peak_rss_bytes += usage.peak_rss_bytes;
        // A worker that has failed has no clock or tasks to speak of.
        self.disturbed |= measurement.at.0.is_zero();
        sum.at = sum.at.max(measurement.at);
        sum.tasks.extend(measurement.tasks);
        sum.latencies.merge(&measurement.latencies);
        self.awaited.is_empty()
    }
}
