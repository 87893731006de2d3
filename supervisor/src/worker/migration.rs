//! A worker's part in a step: it makes the new tasks and channels, tells each task of its role, and drops the
//! tasks that retire.

use std::collections::BTreeMap;

use isobar_coordination::TaskMeasurement;
use isobar_dataflow::Result;
use isobar_protocol::{Step, TaskId};

use super::Worker;
use crate::exchange::frame::Link;
use crate::task::mailbox::{AddedChannel, Command};

impl Worker {
    /// Builds the tasks that the step adds here, and prepares its component's tasks and their readers.
    pub(super) fn prepare(&mut self, step: Step) -> Result<()> {
        self.step = Some(step.clone());
        let added: Vec<_> = step.added().map(|index| TaskId { component: step.component, index }).collect();
        for &id in &added {
            if self.is_local(id) {
                self.build(id)?;
            }
        }
        // A new task needs its batch settings before it can emit anything.
        self.tune();
        for owner in self.local_tasks(step.component) {
            owner.mailbox.send(Command::PrepareOwner(step.clone()));
        }
        self.prepare_receivers(&step, &added);
        Ok(())
    }

    /// Gives each task that reads the step's component its channels from the `added` tasks.
    fn prepare_receivers(&self, step: &Step, added: &[TaskId]) {
        let mut inputs_by_reader = BTreeMap::<_, Vec<_>>::new();
        for (reader, input) in self.topology.readers(step.component) {
            inputs_by_reader.entry(reader).or_default().push(input);
        }
        for (reader, inputs) in inputs_by_reader {
            for receiver in self.local_tasks(reader) {
                let links = added.iter().flat_map(|&sender| {
                    inputs.iter().map(move |&input| Link { sender, receiver: receiver.id, input })
                });
                let channels = links.map(|link| self.incoming(link)).collect();
                receiver.mailbox.send(Command::PrepareReceiver {
                    step: step.clone(),
                    inputs: inputs.clone(),
                    channels,
                });
            }
        }
    }

    /// Has the tasks that feed the step's component send their markers. Nothing feeds a spout, which is told itself.
    pub(super) fn mark(&self, step: &Step) {
        let mut senders = BTreeMap::<TaskId, Vec<_>>::new();
        for (input, from) in self.inputs_of(step.component) {
            for sender in self.local_tasks(from).map(|handle| handle.id) {
                let channels = senders.entry(sender).or_default();
                for index in step.added() {
                    let receiver = TaskId { component: step.component, index };
                    let channel = self.channel(Link { sender, receiver, input });
                    channels.push(AddedChannel { input, task: index, channel });
                }
            }
        }
        if self.topology[step.component].is_spout() {
            let leaving = self.local_tasks(step.component).filter(|handle| step.retires(handle.id.index));
            senders.extend(leaving.map(|handle| (handle.id, Vec::new())));
        }
        for (sender, channels) in senders {
            self.tasks[&sender].mailbox.send(Command::Mark { step: step.clone(), channels });
        }
    }

    /// Makes the step's new ownership the settled one.
    pub(super) fn end(&mut self, step: Step) {
        for index in step.retired() {
            self.retire(TaskId { component: step.component, index });
        }
        self.job_assignment.ownerships[step.component.0] = step.after;
        self.step = None;
        self.tune();
    }

    /// Forgets a task of any worker. What one of this worker's did last is kept for the next measurement.
    fn retire(&mut self, task: TaskId) {
        self.router.forget(task);
        let Some(handle) = self.tasks.remove(&task) else { return };
        handle.service_status.abandon();
        let (mut counters, _) = handle.meter.lock().read(self.host.now(), None);
        counters.cpu += self.subprocesses.charge(task);
        self.subprocesses.forget(task);
        self.retired.push(TaskMeasurement {
            task,
            counters,
            gauges: Default::default(),
            loads: None,
            trouble: None,
            slowest_partition: None,
            retired: true,
        });
    }
}
