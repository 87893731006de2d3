//! How many machines the jobs need.

use std::collections::{BTreeMap, BTreeSet};

use isobar_coordination::{SupervisorResources, WorkerKey};
use isobar_protocol::WorkerId;

use super::packing::{self, Load, OVERLOADED, PACKED, SupervisorState, SupervisorStatus};
use super::sharing::SlotDemand;

/// Keeps a rounding error from asking for one machine more.
const ROUNDING_SLACK: f64 = 1e-9;

/// Whether it takes work, or would if its machine were needed.
pub fn is_usable(supervisor: &SupervisorState) -> bool {
    matches!(supervisor.status, SupervisorStatus::Active | SupervisorStatus::Retiring)
}

/// How many machines like these would have slots for `wanted` workers, and carry the present load packed.
pub fn with_margin<'a>(
    supervisors: impl Iterator<Item = &'a SupervisorState> + Clone,
    wanted: usize,
) -> usize {
    let total = |of: fn(&SupervisorState) -> f64| supervisors.clone().map(of).sum::<f64>();
    let shares = [
        wanted as f64 / total(|supervisor| supervisor.offer.slots as f64),
        total(|supervisor| supervisor.load().cores) / total(|supervisor| supervisor.offer.cores) / PACKED,
        total(|supervisor| supervisor.load().memory_bytes as f64)
            / total(|supervisor| supervisor.offer.memory_bytes as f64)
            / PACKED,
    ];
    match supervisors.clone().count() {
        // The first will show what a machine has.
        0 => wanted.min(1),
        machines => {
            (shares.into_iter().fold(0.0, f64::max) * machines as f64 - ROUNDING_SLACK).ceil() as usize
        }
    }
}

/// The usable machines that have workers, and as many more as the workers that lack a place would take.
/// `demands` are by job. One more is needed if jobs crowd a machine.
pub fn ahead(supervisors: &[&SupervisorState], demands: &BTreeMap<String, SlotDemand>) -> usize {
    let Some(model) =
        supervisors.iter().find(|supervisor| supervisor.status != SupervisorStatus::Incompatible)
    else {
        return demands.len().min(1);
    };
    let in_use =
        supervisors.iter().filter(|supervisor| is_usable(supervisor) && !supervisor.workers.is_empty());
    let mut machines = Vec::from_iter(
        in_use
            .map(|supervisor| SupervisorState { status: SupervisorStatus::Active, ..(*supervisor).clone() }),
    );
    let is_crowded = machines
        .iter()
        .any(|machine| machine.workers.len() > 1 && machine.fullness(Load::default()) > OVERLOADED);
    for (job, demand) in demands {
        let key = WorkerKey { job: job.clone(), worker: WorkerId::default() };
        for load in unplaced(supervisors, job, demand, model.offer.cores) {
            if !packing::try_place(&mut machines, &key, load, &BTreeSet::new()) {
                let offer = SupervisorResources { name: machines.len().to_string(), ..model.offer.clone() };
                machines.push(SupervisorState {
                    workers: [(key.clone(), load)].into(),
                    ..SupervisorState::new(offer)
                });
            }
        }
    }
    machines.len() + usize::from(is_crowded)
}

/// The loads of the workers that a job wants, and does not have on a usable machine.
/// Those that must move keep their loads. A job that grows wants a whole machine, of so many `cores`, for each.
fn unplaced(supervisors: &[&SupervisorState], job: &str, demand: &SlotDemand, cores: f64) -> Vec<Load> {
    let own_loads = |is_settled: bool| {
        let hosts = supervisors.iter().filter(|supervisor| is_usable(supervisor) == is_settled);
        let own = hosts.flat_map(|host| &host.workers).filter(|(key, _)| key.job == job);
        Vec::from_iter(own.map(|(_, load)| *load))
    };
    let settled = own_loads(true).len();
    let machines =
        supervisors.iter().filter(|supervisor| is_usable(supervisor) && supervisor.runs(job)).count();
    let for_machines = demand.foreseen.unwrap_or(0).saturating_sub(machines);
    let lacking = demand.wanted.saturating_sub(settled).max(for_machines);

    let mut loads = own_loads(false);
    if settled == 0 && loads.is_empty() {
        loads.push(Load::UNKNOWN);
    }
    loads.resize(lacking, Load { cores, ..Load::UNKNOWN });
    loads
}

#[cfg(test)]
mod tests {
    use super::packing::tests::supervisor;
    use super::*;

    #[test]
    fn the_machines_needed_follow_slots_cores_and_memory() {
        let needed = |cores, megabytes, wanted| {
            with_margin([supervisor("x", &[("a", cores, megabytes)]), supervisor("y", &[])].iter(), wanted)
        };
        assert_eq!([needed(0.1, 10, 1), needed(0.1, 10, 6), needed(0.1, 10, 7)], [1, 2, 3]);
        assert_eq!([needed(2.8, 10, 1), needed(2.9, 10, 1), needed(0.1, 710, 1)], [1, 2, 2]);
        assert_eq!([0, 5].map(|wanted| with_margin([].iter(), wanted)), [0, 1]);
        assert_eq!(with_margin([supervisor("idle", &[])].iter(), 0), 0);
    }

    /// Each job has the workers that it wants, and those that it foresees.
    fn needed(supervisors: &[SupervisorState], jobs: &[(&str, usize, usize)]) -> usize {
        let demand = |&(job, wanted, foreseen): &(&str, usize, usize)| {
            (job.to_owned(), SlotDemand { wanted, foreseen: Some(foreseen), ..SlotDemand::default() })
        };
        ahead(&Vec::from_iter(supervisors), &jobs.iter().map(demand).collect())
    }

    #[test]
    fn a_growing_job_needs_a_machine_for_each_worker_and_small_jobs_share_one() {
        let cluster = [supervisor("x", &[("a", 1.0, 10)]), supervisor("idle", &[])];
        assert_eq!(
            [(1, 1), (3, 1), (1, 4)].map(|(now, soon)| needed(&cluster, &[("a", now, soon)])),
            [1, 3, 4]
        );
        let small = ["a", "b", "c", "d", "e"].map(|job| (job, 1, 1));
        assert_eq!([needed(&cluster, &small[..3]), needed(&cluster, &small)], [1, 2]);
        assert_eq!([needed(&[], &[]), needed(&[], &small), needed(&cluster[1..], &[])], [0, 1, 0]);
    }

    #[test]
    fn work_that_must_leave_needs_a_place_and_so_does_a_crowd() {
        let jobs = [("a", 1, 1), ("b", 1, 1)];
        let with_leaving = |cores| {
            let leaving =
                SupervisorState { status: SupervisorStatus::Leaving, ..supervisor("y", &[("b", cores, 10)]) };
            needed(&[supervisor("x", &[("a", 1.0, 10)]), leaving], &jobs)
        };
        assert_eq!([with_leaving(0.5), with_leaving(3.0)], [1, 2]);
        assert_eq!(needed(&[supervisor("x", &[("a", 2.0, 10), ("b", 1.9, 10)])], &jobs), 2);
    }
}
