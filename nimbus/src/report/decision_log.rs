//! Records each of the optimizer's decisions in the report, and then what came of it.

use std::sync::Arc;
use std::time::Duration;

use isobar_optimizer::{Assessment, Sample, Sizing};

use crate::Plan;
use crate::report::{CandidateReport, DecisionReport, Fate, OutcomeReport, Shape, keep_latest, milliseconds};

/// A report keeps this many of the latest decisions.
pub const MAX_DECISIONS: usize = 100;
/// An outcome is measured over this long, or until the next move.
const OUTCOME_WINDOW: Duration = Duration::from_secs(3);
/// Advice that differs from the last is given at most this often.
const ADVICE_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct DecisionLog {
    /// When the job's clock read zero, since the Unix epoch.
    pub origin: Duration,
    /// The sizing that the last move left, while that is still the latest change.
    before: Option<Sizing>,
    /// The samples since then, while its outcome is being measured.
    watched: Option<Vec<Sample>>,
    last_advice: Option<Advice>,
}

struct Advice {
    to: Sizing,
    at: Duration,
}

/// A move that a policy proposes.
pub struct Proposal {
    pub at: Duration,
    pub from: Sizing,
    pub to: Sizing,
    pub because: String,
    pub weighed: Vec<Assessment>,
}

type Records = Vec<Arc<DecisionReport>>;

impl DecisionLog {
    /// Records a move. If it goes straight back to where the last one came from, that one counts as undone.
    pub fn carry_out(&mut self, proposal: &Proposal, plan: &Plan, records: &mut Records) {
        if self.before.as_ref() == Some(&proposal.to) && self.watched.is_some() {
            amend(records, |last| last.fate = Fate::Undone);
        }
        self.before = Some(proposal.from.clone());
        self.watched = Some(Vec::new());
        self.last_advice = None;
        add(proposal, Fate::CarriedOut, self.origin, plan, records);
    }

    /// Gives the sentence, if the advice is new.
    pub fn advise(&mut self, proposal: &Proposal, plan: &Plan, records: &mut Records) -> Option<String> {
        let Proposal { at, to, .. } = proposal;
        if let Some(last) = &self.last_advice
            && (last.to == *to || at.saturating_sub(last.at) < ADVICE_INTERVAL)
        {
            return None;
        }
        self.last_advice = Some(Advice { to: to.clone(), at: *at });
        Some(add(proposal, Fate::Advised, self.origin, plan, records))
    }

    /// The sizing to go back to, if there is a move to undo.
    pub fn undo(&mut self, records: &mut Records) -> Option<Sizing> {
        let before = self.before.take()?;
        self.watched = None;
        amend(records, |last| last.fate = Fate::Undone);
        Some(before)
    }

    /// The job has been changed by other means.
    pub fn interrupt(&mut self) {
        *self = Self { origin: self.origin, ..Self::default() };
    }

    /// Adds a sample to the outcome of the last move, while that is being measured.
    pub fn observe(&mut self, sample: &Sample, sizing: &Sizing, plan: &Plan, records: &mut Records) {
        let Some(samples) = &mut self.watched else { return };
        samples.push(sample.clone());
        // The first still has the move in it.
        let settled = &samples[usize::from(samples.len() > 1)..];
        let seconds: f64 = settled.iter().map(|sample| sample.interval.as_secs_f64()).sum();
        if seconds > 0.0 {
            let rows: f64 =
                settled.iter().map(|sample| sample.rates().1 * sample.interval.as_secs_f64()).sum();
            let cores = settled.iter().map(|sample| sample.cpu).sum::<f64>() / seconds;
            let outcome = OutcomeReport {
                seconds,
                rows_per_second: rows / seconds,
                cores,
                memory_bytes: sample.memory_bytes as u64,
                cost: sample.room.cost(&plan.job, sizing, cores, sample.memory_bytes),
                latency_ms: settled.iter().filter_map(|sample| sample.latency).max().map(milliseconds),
            };
            amend(records, |last| last.outcome = Some(outcome));
        }
        self.watched.take_if(|_| seconds >= OUTCOME_WINDOW.as_secs_f64());
    }
}

/// Changes the record of the last move that was carried out.
fn amend(records: &mut Records, change: impl FnOnce(&mut DecisionReport)) {
    if let Some(last) = records.iter_mut().rfind(|record| record.fate != Fate::Advised) {
        change(Arc::make_mut(last));
    }
}

/// Returns the record's sentence.
fn add(
    Proposal { at, from, to, because, weighed }: &Proposal,
    fate: Fate,
    origin: Duration,
    plan: &Plan,
    records: &mut Records,
) -> String {
    let reason = sentence(&plan.job.describe_change(from, to), because);
    records.push(Arc::new(DecisionReport {
        at_s: at.as_secs_f64(),
        at_unix_s: (origin + *at).as_secs_f64(),
        fate,
        reason: reason.clone(),
        to: Shape::new(&plan.topology, to),
        candidates: weighed
            .iter()
            .map(|assessment| CandidateReport::new(&plan.topology, assessment))
            .collect(),
        outcome: None,
    }));
    keep_latest(records, MAX_DECISIONS);
    reason
}

/// Says what was changed and why: `change` with a capital, then `because`, and a full stop.
pub fn sentence(change: &str, because: &str) -> String {
    let mut letters = change.chars();
    format!(
        "{}{}, because {because}.",
        letters.next().unwrap_or_default().to_ascii_uppercase(),
        letters.as_str()
    )
}
