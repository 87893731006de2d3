//! Shows the policy a sample, and acts on its answer. A move that is carried out becomes a `reconfiguration`.

use std::time::Duration;

use isobar_optimizer::{Decision, Sample, Sizing};

use super::reconfiguration::FirstTasks;
use super::{SizingContext, SizingController};
use crate::PolicyChoice;
use crate::cluster::LogLevel;
use crate::report::builder::ReportBuilder;
use crate::report::decision_log::Proposal;

/// A warning stays in the report for this long. One that still holds is given again before that.
const WARNING_LIFETIME: Duration = Duration::from_secs(65);

impl SizingController {
    /// `current` is the sizing under which the sample was taken.
    pub(super) fn decide(&mut self, sample: &Sample, current: Sizing, context: &mut SizingContext) {
        let SizingContext { job, report_builder, policy_runner, cluster, .. } = context;
        let ReportBuilder { report, decision_log, .. } = report_builder;
        let plan = &job.plan;
        decision_log.observe(sample, &current, plan, &mut report.decisions);
        let decision = policy_runner.decide(sample, &current, plan, *cluster);
        report.optimizer.learning = policy_runner.insight(plan, *cluster).map(Into::into);
        report.optimizer.policy = policy_runner.choice.name().into();
        if sample.at >= self.warning_expires {
            report.optimizer.warning = None;
        }
        let is_shedding = self.shedder.is_active(plan);
        match decision {
            None => {}
            // Spare capacity goes to accuracy before it is given back.
            Some(Decision::Move { to, .. }) if is_shedding && to.scales_down_from(&current) => {}
            Some(Decision::Move { to, because, weighed }) => {
                self.on_proposal(Proposal { at: sample.at, from: current, to, because, weighed }, context);
            }
            Some(Decision::Warn(_)) if is_shedding && self.shedder.has_more_to_give(plan) => {}
            Some(Decision::Warn(sentence)) => {
                cluster.log(LogLevel::Warning, &sentence);
                report.optimizer.warning = Some(sentence);
                self.warning_expires = sample.at + WARNING_LIFETIME;
            }
        }
    }

    /// Records the move, and carries it out unless the policy may only advise.
    fn on_proposal(&mut self, proposal: Proposal, context: &mut SizingContext) {
        let SizingContext { job, report_builder, policy_runner, cluster, .. } = context;
        let ReportBuilder { report, decision_log, .. } = report_builder;
        let plan = &mut job.plan;
        if plan.advises || plan.frozen {
            if let Some(advice) = decision_log.advise(&proposal, plan, &mut report.decisions) {
                let at_s = proposal.at.as_secs_f64();
                cluster.log(LogLevel::Info, &format!("[{at_s:6.1} s] Advice, not carried out: {advice}"));
            }
            return;
        }
        if !matches!(policy_runner.choice, PolicyChoice::Drill { .. }) {
            decision_log.carry_out(&proposal, plan, &mut report.decisions);
        }
        let Proposal { from, to, because, .. } = proposal;
        if to.workers == from.workers {
            self.begin_reconfiguration(to, &because, FirstTasks::Stay, context);
        } else {
            plan.job.workers = to.workers;
            self.request_sizing(to, because);
        }
    }
}
