//! Puts the `planner`'s comparison into words. Nothing here decides, so a reason cannot contradict its move.

use std::time::Duration;

use isobar_types::display::{count, counted, megabytes, percent, span};

use super::demand::Cause;
use super::planner::{Bottleneck, Candidate, Limit, Planner, Ranking, TARGET};
use crate::ratio;

/// A stage has a hot key if one executor would have this share of its work, and this many times an even share.
const HOT: f64 = 0.05;
const UNEVEN: f64 = 1.5;
/// Workers are starved if they get less than this share of what their machines offer.
const STARVED: f64 = 0.8;

fn seconds(seconds: f64) -> String {
    span(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

impl Planner<'_> {
    /// Why the job goes from its sizing to the best: what is measured now, and what is predicted there.
    pub fn reason(&self, ranking: &Ranking) -> String {
        let best = ranking.best();
        let current = ranking.current();
        let capacity = format!("the new size should take {} rows/s", count(self.capacity(best)));
        let Some(limit) = current.lost_on else {
            let load = percent(current.check(Limit::Throughput).share);
            let measured = format!("the job is {load} busy {}", self.demand.describe());
            return match best.sizing.scales_down_from(self.current) {
                true => format!("{measured}, and {capacity}"),
                false => {
                    let saving = 1.0 - ratio(best.prediction.cores, current.prediction.cores);
                    format!("{measured}, and should then use {} less CPU", percent(saving.max(0.0)))
                }
            };
        };
        let predicted = match limit {
            Limit::BatchTime => format!("one should then take {}", seconds(best.prediction.batch_time)),
            Limit::Throughput => capacity,
            Limit::Latency => format!("it should then be {}", seconds(best.prediction.latency)),
            Limit::Memory => format!("it should then fill {}", percent(best.check(limit).share)),
        };
        format!("{}; {predicted}", self.excess(current, limit))
    }

    /// Why a candidate is not feasible, or else why it lost to the `winner`.
    pub fn objection(&self, candidate: &Candidate, winner: Option<&Candidate>) -> Option<String> {
        if let Some(limit) = candidate.lost_on.or(candidate.unmet_limit()) {
            return Some(self.excess(candidate, limit));
        }
        let more = 100.0 * (candidate.cost / winner?.cost - 1.0);
        candidate.ban.clone().or_else(|| Some(format!("it costs {more:.1}% more")))
    }

    /// How a candidate passes a limit.
    pub fn excess(&self, candidate: &Candidate, limit: Limit) -> String {
        let check = candidate.check(limit);
        let prediction = &candidate.prediction;
        let is_current = candidate.sizing == *self.current;
        let is = if is_current { "is" } else { "would be" };
        let excess = match limit {
            Limit::BatchTime => format!("a batch {is} {} of work", seconds(prediction.batch_time)),
            Limit::Throughput => self.overload(candidate),
            Limit::Latency => {
                let objective = self.job.objective;
                let latency = match is_current {
                    true => seconds(prediction.latency),
                    false => format!("up to {}", seconds(prediction.safe_latency)),
                };
                format!(
                    "{} latency {is} {latency} against an objective of {}",
                    objective.statistic,
                    span(objective.latency)
                )
            }
            Limit::Memory => {
                let stages = self.job.stages.iter().zip(&self.baseline.stages);
                let largest = stages.max_by(|a, b| a.1.state_bytes.total_cmp(&b.1.state_bytes));
                let (name, bytes) =
                    largest.map_or(("", 0.0), |(stage, cost)| (&stage.name, cost.state_bytes));
                let (size, share) = (megabytes(bytes), percent(check.share));
                format!(
                    "{name} has {size} of state, which would soon fill {share} of what a worker holds without spilling"
                )
            }
        };
        if check.is_overruled { format!("{excess}, and the classifier has seen that miss") } else { excess }
    }

    fn overload(&self, candidate: &Candidate) -> String {
        let Candidate { sizing, prediction, .. } = candidate;
        let demand = self.demand.describe();
        let rate = if self.demand.cause == Cause::Unlimited { self.demand.present } else { self.demand.rate };
        let scale = ratio(rate, self.demand.rate);
        let load = percent(candidate.check(Limit::Throughput).share * scale);
        match candidate.bottleneck {
            Bottleneck::Cores => {
                let stages = self.job.stages.iter().zip(&prediction.stage_cores);
                let name = stages.max_by(|a, b| a.1.total_cmp(b.1)).map_or("", |(stage, _)| &stage.name);
                let workers = counted(sizing.workers, "worker");
                format!(
                    "{workers} with {:.2} cores each would be {load} busy, most of all with {name}, {demand}",
                    prediction.machine.cores
                )
            }
            Bottleneck::Executors(at) => {
                let most = count(prediction.costs.seconds_per_row(at, prediction.machine).recip());
                format!(
                    "{}, whose executors take {most} rows/s each, would be {load} busy {demand}",
                    self.job.stages[at].name
                )
            }
            Bottleneck::Ceiling(at) => {
                let most = count(self.guard.ceiling(at).unwrap_or(0.0));
                format!(
                    "{} takes at most {most} rows/s, and more executors do not help it",
                    self.job.stages[at].name
                )
            }
        }
    }

    /// Why the objective is missed although the job has the best sizing, and what would cure that.
    pub fn advice(&self, ranking: &Ranking) -> Option<String> {
        let Self { job, demand, .. } = self;
        let current = ranking.current();
        let capacity = ratio(demand.rate, current.check(Limit::Throughput).share);
        let is_late = job.objective.catch_up.is_some() && demand.drain_rate > capacity;
        let is_short =
            demand.cause != Cause::Unlimited && capacity > 0.0 && (demand.present > capacity || is_late);
        let limit = match current.check(Limit::Latency).is_met {
            _ if is_short => Limit::Throughput,
            false => Limit::Latency,
            true => return None,
        };
        if !job.candidates.is_empty() {
            let excess = self.excess(current, limit);
            return Some(format!(
                "no configuration in 'optimizer.candidates' will do, and in the best {excess}"
            ));
        }
        if limit == Limit::Latency {
            let has_pinned_linger = job.pinned_linger.is_some_and(|linger| !linger.is_zero());
            let cure = if has_pinned_linger { "lower 'batch.linger'" } else { "raise 'slo.latency'" };
            return Some(format!("{}; {cure}", self.excess(current, limit)));
        }
        let rate = if demand.present > capacity { demand.present } else { demand.drain_rate };
        Some(match current.bottleneck {
            Bottleneck::Cores => self.shortage_of_cores(current, rate),
            Bottleneck::Executors(at) => self.shortage_of_executors(current, at, rate),
            Bottleneck::Ceiling(_) => format!("{}; speed up what it waits for", self.overload(current)),
        })
    }

    fn shortage_of_cores(&self, Candidate { sizing, prediction, .. }: &Candidate, rate: f64) -> String {
        let Self { job, baseline, .. } = self;
        let room = &self.sample.room;
        let is_undivided = |at: &usize| {
            let cores = prediction.stage_cores[*at] * ratio(rate, prediction.rate);
            let share = baseline.stages[*at]
                .worker_share(self.most_executors(*at, sizing.workers + 1), sizing.workers + 1);
            cores * share > room.cores && share * sizing.workers as f64 >= 1.0
        };
        if let Some(at) = (0..job.stages.len()).find(is_undivided) {
            return format!(
                "{} needs more than one machine's cores, and {}",
                job.stages[at].name,
                self.bound(at)
            );
        }
        let has = prediction.machine.cores * sizing.workers as f64;
        let needed = has * prediction.core_load * ratio(rate, prediction.rate);
        let enough = needed / TARGET;
        let cure = if job.limits.max_cores.is_some_and(|most| most as f64 <= has) {
            format!("raise 'resources.max-cores' to {}", enough.ceil())
        } else if has < STARVED * room.cores * sizing.workers.min(room.machines) as f64 {
            "other work takes the rest of its machines, so move that away or add machines".into()
        } else if job.limits.max_workers < room.slots.min(room.machines) {
            format!("raise 'resources.max-workers' to {}", (enough / room.cores).ceil())
        } else {
            format!("give it machines with {enough:.1} in all")
        };
        format!("{} rows/s need {needed:.1} cores and the job has {has:.1}; {cure}", count(rate))
    }

    fn shortage_of_executors(&self, current: &Candidate, at: usize, rate: f64) -> String {
        let cost = &self.baseline.stages[at];
        let most = count(ratio(current.prediction.rate * cost.reach, current.prediction.loads[at]));
        let wanted = count(rate * cost.reach);
        format!(
            "{} takes at most {most} rows/s of {wanted}, and {}",
            self.job.stages[at].name,
            self.bound(at)
        )
    }

    /// What keeps a stage from spreading further, and the cure.
    fn bound(&self, at: usize) -> String {
        let stage = &self.job.stages[at];
        let cost = &self.baseline.stages[at];
        let executors = self.current.executors[at];
        let share = cost.executor_share(executors + 1);
        if stage.keyed && share > HOT.max(UNEVEN / (executors + 1) as f64) {
            format!(
                "a key is hot: one executor would still do {} of its work; split that key in the query",
                percent(share)
            )
        } else if stage.pinned.is_some() {
            format!("it is pinned; free it with `isobar rescale JOB {}=auto`", stage.name)
        } else if stage.inputs.is_empty() && cost.indivisible > 0.0 {
            let splits = counted(cost.indivisible.recip().round() as usize, "split");
            format!("it has {splits} to read; give it more partitions or files, or a larger machine")
        } else if !stage.is_free() || executors >= stage.max_executors {
            format!(
                "it can have no more than {}; allow it more, or make its rows cheaper",
                counted(executors, "executor")
            )
        } else {
            "it has an executor for each core; add cores, or declare that it waits if it does".into()
        }
    }
}
