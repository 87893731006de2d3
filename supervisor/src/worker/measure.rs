//! What a worker tells nimbus of its tasks. None of it waits for a turn to end.

use isobar_coordination::{Measurement, Notice, TaskMeasurement, Usage};
use isobar_operator_state::StateSize;
use isobar_protocol::Ownership;

use super::Worker;

impl Worker {
    /// What each task has done since the last measurement, and how it stands now.
    pub fn measure(&mut self) -> Measurement {
        let at = self.host.now();
        let tasks = std::mem::take(&mut self.retired);
        let mut measurement = Measurement { at, tasks, ..Default::default() };
        for handle in self.tasks.values() {
            let mut meter = handle.meter.lock();
            meter.counters.cpu += self.subprocesses.charge(handle.id);
            let (counters, gauges) = meter.read(at, handle.service_status.lag());
            if !handle.waits {
                measurement.thread_time += counters.busy;
            }
            let is_spout = self.topology[handle.id.component].is_spout();
            let loads =
                if is_spout { meter.unread.clone() } else { Some(std::mem::take(&mut meter.sampled_rows)) };
            let trouble = handle.service_status.trouble();
            measurement.tasks.push(TaskMeasurement {
                task: handle.id,
                counters,
                gauges,
                loads,
                trouble,
                slowest_partition: meter.slowest_partition.clone(),
                retired: false,
            });
            measurement.latencies.merge(&std::mem::take(&mut meter.latencies));
        }
        Measurement { usage: self.usage(), ..measurement }
    }

    /// That of the process and its subprocesses.
    pub fn usage(&mut self) -> Usage {
        self.subprocesses.add_to(self.host.usage())
    }

    /// The component that holds the most here, if any holds state.
    pub fn largest_state(&self) -> Option<(&str, StateSize)> {
        let size =
            |id| self.local_tasks(id).map(|handle| handle.meter.lock().gauges.state).sum::<StateSize>();
        let sizes = self.topology.iter().map(|(id, component)| (component.name.as_str(), size(id)));
        sizes.filter(|(_, size)| size.keys > 0).max_by_key(|(_, size)| size.bytes)
    }

    /// Tells a new leader whether it can take the job over as it runs. Repeats which tasks have finished, since that
    /// leader did not hear of it.
    pub(super) fn describe(&self) {
        let failed = self.tasks.values().any(|handle| handle.meter.lock().failed);
        let mut peers = self.job_assignment.ownerships.iter().flat_map(Ownership::workers);
        let cut_off = peers.any(|peer| self.router.is_cut_off_from(peer));
        let steady = self.is_running() && self.step.is_none() && !self.halted && !failed && !cut_off;
        self.host.notify(Notice::Described(steady.then(|| self.job_assignment.clone().into())));
        let finished = self.tasks.values().filter(|handle| handle.meter.lock().gauges.progress.is_final());
        for handle in finished {
            self.host.notify(Notice::Finished(handle.id));
        }
    }
}
