//! Nimbus's event loop for one job, from its start to its report.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use isobar_coordination::{Assignment, Measurement, NimbusEnd, Notice, Order};
use isobar_dataflow::{Error, Pace, Topology};
use isobar_optimizer::{Decision, Job, Policy, Sizing};
use isobar_protocol::{Ownership, TaskId};

use crate::ledger::Ledger;
use crate::reconfiguration::Reconfiguration;
use crate::{JobState, ReconfigurationReport, Report, Shape, placement, sampling};

/// How long a stopping job may take to pass on the rows that it has read.
const DRAIN_LIMIT: Duration = Duration::from_secs(3);
/// A report keeps this many of the latest reconfigurations.
const MAX_RECONFIGURATIONS: usize = 10_000;

pub struct Submission {
    pub topology: Topology,
    /// The topology as the optimizer sees it, with the objective and the limits.
    pub job: Job,
    pub policy: Box<dyn Policy>,
    pub pace: Option<Pace>,
}

/// Runs a job on the supervisor at the other end of `link`, showing `watch` each fresh report.
pub fn run(submission: Submission, link: NimbusEnd, mut watch: impl FnMut(&Report)) -> Report {
    let mut master = Master::start(submission, link);
    let mut next_measurement = Instant::now() + master.policy.interval();
    while master.ledger.report.state == JobState::Running {
        let now = Instant::now();
        if now >= next_measurement {
            master.link.order(Order::Measure);
            master.measurements_awaited += 1;
            next_measurement = now + master.policy.interval();
        }
        let wake = master.stop_by.map_or(next_measurement, |stop_by| stop_by.min(next_measurement));
        if let Some(notice) = master.link.receive(wake.saturating_duration_since(now)) {
            let measured = matches!(notice, Notice::Measured(_));
            master.hear(notice);
            if measured {
                watch(&master.ledger.report);
            }
        }
        master.end_if_over();
    }
    master.close()
}

struct Master {
    topology: Topology,
    job: Job,
    policy: Box<dyn Policy>,
    link: NimbusEnd,
    sizing: Sizing,
    ownerships: Vec<Ownership>,
    reconfiguration: Option<Reconfiguration>,
    finished: BTreeSet<TaskId>,
    measurements_awaited: usize,
    /// Set once the user has asked for a stop.
    stop_by: Option<Instant>,
    ledger: Ledger,
}

impl Master {
    fn start(Submission { topology, job, policy, pace }: Submission, link: NimbusEnd) -> Self {
        let sizing = Sizing::initial(&job);
        let ownerships = placement::ownerships(&topology, &sizing);
        link.order(Order::Start(Box::new(Assignment {
            topology: topology.clone(),
            configuration: placement::configuration(&sizing),
            ownerships: ownerships.clone(),
            pace,
            threads: job.cores,
        })));
        let (ledger, finished) = (Ledger::new(&topology), BTreeSet::new());
        let (reconfiguration, stop_by, measurements_awaited) = (None, None, 0);
        Self {
            topology,
            job,
            policy,
            link,
            sizing,
            ownerships,
            reconfiguration,
            finished,
            measurements_awaited,
            stop_by,
            ledger,
        }
    }

    fn hear(&mut self, notice: Notice) {
        match notice {
            Notice::Measured(measurement) => {
                self.measurements_awaited -= 1;
                self.consult_policy(&measurement);
            }
            Notice::Step(task, report) => {
                if let Some(reconfiguration) = &mut self.reconfiguration {
                    let orders =
                        reconfiguration.on_report(task, report, &self.topology, &mut self.ownerships);
                    self.carry_out(orders);
                }
            }
            Notice::Finished(task) => drop(self.finished.insert(task)),
            Notice::Failed(Error::OutputClosed) => self.ledger.report.state = JobState::Stopped,
            Notice::Failed(Error::Failed(message)) => {
                self.ledger.report.state = JobState::Failed;
                self.ledger.report.error = Some(message);
            }
            // A second request does not wait for the drain.
            Notice::StopRequested if self.stop_by.is_some() => self.ledger.report.state = JobState::Stopped,
            Notice::StopRequested => {
                self.link.order(Order::Halt);
                self.stop_by = Some(Instant::now() + DRAIN_LIMIT);
            }
        }
    }

    fn consult_policy(&mut self, measurement: &Measurement) {
        let interval = self.ledger.record(measurement, &self.topology, &self.sizing);
        if self.reconfiguration.is_some() || self.stop_by.is_some() {
            return;
        }
        let statistic = self.job.objective.statistic;
        let sample = sampling::sample(measurement, interval, &self.topology, &self.sizing, statistic);
        match self.policy.decide(&sample, &self.sizing) {
            Some(Decision::Move { to, because }) => self.reconfigure(to, &because, sample.at),
            Some(Decision::Warn(sentence)) => tracing::warn!("{sentence}"),
            None => {}
        }
    }

    fn reconfigure(&mut self, to: Sizing, because: &str, at: Duration) {
        let mut reason = format!("{}, because {because}.", self.sizing.describe_change(&to, &self.job));
        reason[..1].make_ascii_uppercase();
        tracing::info!("[{:6.1} s] {reason}", at.as_secs_f64());
        let record = ReconfigurationReport {
            at_s: at.as_secs_f64(),
            from: Shape::new(&self.topology, &self.sizing),
            to: Shape::new(&self.topology, &to),
            reason,
            moved_key_groups: 0,
            moved_bytes: 0,
            state_keys: self.ledger.state_keys(),
            pause_ms: 0.0,
        };
        let (reconfiguration, orders) = Reconfiguration::begin(record, &to, &self.topology, &self.ownerships);
        (self.reconfiguration, self.sizing) = (Some(reconfiguration), to);
        self.carry_out(orders);
    }

    fn carry_out(&mut self, orders: Vec<Order>) {
        for order in orders {
            if let Order::End(step) = &order {
                self.finished.retain(|task| task.component != step.component || !step.retires(task.index));
            }
            self.link.order(order);
        }
        if let Some(over) = self.reconfiguration.take_if(|reconfiguration| reconfiguration.is_over()) {
            let records = &mut self.ledger.report.reconfigurations;
            records.push(over.record);
            records.drain(..records.len().saturating_sub(MAX_RECONFIGURATIONS));
        }
    }

    fn end_if_over(&mut self) {
        let tasks: usize = self.ownerships.iter().map(Ownership::tasks).sum();
        let drained = self.reconfiguration.is_none() && self.finished.len() == tasks;
        let state = &mut self.ledger.report.state;
        match self.stop_by {
            _ if *state != JobState::Running => {}
            Some(stop_by) if drained || Instant::now() >= stop_by => *state = JobState::Stopped,
            None if drained => *state = JobState::Finished,
            _ => {}
        }
    }

    /// Takes the last measurement. Dropping the link then ends the worker.
    fn close(mut self) -> Report {
        self.link.order(Order::Measure);
        let give_up = Instant::now() + DRAIN_LIMIT;
        let mut awaited = self.measurements_awaited + 1;
        while awaited > 0 && Instant::now() < give_up {
            if let Some(Notice::Measured(measurement)) = self.link.receive(DRAIN_LIMIT) {
                self.ledger.record(&measurement, &self.topology, &self.sizing);
                awaited -= 1;
            }
        }
        self.ledger.report
    }
}
