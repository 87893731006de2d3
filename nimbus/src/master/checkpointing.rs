//! The master's part in a checkpoint: it sends the barrier, writes the manifest once every task has saved its
//! state, and then has the sinks commit.

use std::time::Duration;

use isobar_dataflow::{Error, Result};
use isobar_protocol::{Barrier, ComponentState};

use super::{Master, Running};
use crate::JobState;
use crate::checkpoints::JobSnapshot;
use crate::cluster::Cluster;

impl Master {
    pub(super) fn is_checkpoint_due(&self, now: Duration) -> bool {
        now >= self.next_checkpoint
            || self.running.as_ref().is_some_and(|running| running.attempt.needs_full_checkpoint)
    }

    /// An idle attempt begins one if it is due, if a task or a request needs it, or if the job has drained.
    pub(super) fn checkpoint_if_needed(&mut self, now: Duration, cluster: &mut dyn Cluster) {
        let is_due = self.is_checkpoint_due(now);
        let Some(Running { attempt, sizing }) = &mut self.running else { return };
        if !attempt.is_idle() {
            return;
        }
        let is_last = attempt.is_drained() && !sizing.is_moving();
        let is_settled = !sizing.is_moving() && sizing.is_reported;
        let requested = self.pending_request.as_mut().and_then(|request| request.take_checkpoint(is_settled));
        let is_early = std::mem::take(&mut self.wants_early_checkpoint);
        if is_early || is_last || is_due || requested.is_some() {
            let closing = is_last || requested.is_some_and(|requested| requested.closes_files);
            self.next_checkpoint = now + self.job.plan.checkpoint_interval;
            self.checkpoint_began = now;
            attempt.is_last_checkpoint = is_last;
            attempt.begin_checkpoint(
                self.setup.checkpoints.last_number().next(),
                closing,
                &self.job,
                cluster,
            );
        }
    }

    /// Writing the manifest completes the checkpoint. It fails if another master has claimed the job.
    pub(super) fn on_checkpoint_saved(
        &mut self,
        barrier: Barrier,
        components: Vec<ComponentState>,
        cluster: &mut dyn Cluster,
    ) -> Result<()> {
        let Some(Running { attempt, .. }) = &mut self.running else { return Ok(()) };
        let saved = JobSnapshot { taken: barrier.checkpoint, components, rollback: None, ..self.job.clone() };
        if !self.setup.checkpoints.complete(&saved, cluster.nonce())? {
            return Err(Error::Unavailable(self.setup.checkpoints.takeover_message()));
        }
        self.job = saved;
        attempt.commit(barrier, cluster);
        Ok(())
    }

    pub(super) fn on_checkpoint_committed(
        &mut self,
        barrier: Barrier,
        cluster: &mut dyn Cluster,
    ) -> Result<()> {
        let Some(Running { attempt, .. }) = &self.running else { return Ok(()) };
        let is_last = attempt.is_last_checkpoint;
        let was_halted = attempt.halted;
        let now = cluster.now();
        // Slow checkpoints must leave time for steps.
        self.next_checkpoint = self.next_checkpoint.max(now + self.job.plan.checkpoint_interval / 2);
        self.restart_policy.on_checkpoint();
        self.report_builder.outages.note_checkpoint();
        self.report_builder.report.last_checkpoint = self.setup.keeps_state.then_some(barrier.checkpoint.0);
        if self.setup.keeps_state {
            self.report_builder.add_checkpoint(&self.job, self.checkpoint_began, now);
        }
        self.report_changed = true;
        self.setup.checkpoints.note_committed(&mut self.job, is_last)?;
        self.answer_on_commit(is_last, cluster);
        // A request may have let the workers go, for others to start.
        if is_last && self.running.is_some() {
            let has_finished = !was_halted || self.job.has_read_everything() || self.has_all_output();
            self.begin_shutdown(if has_finished { JobState::Finished } else { JobState::Stopped }, cluster);
        }
        Ok(())
    }
}
