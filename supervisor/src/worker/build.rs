//! From a component of the topology to one of its tasks, with its saved state and its channels.

use std::sync::Arc;
use std::time::Duration;

use isobar_coordination::{Counters, Notice};
use isobar_dataflow::{
    Address, EventTime, Lineage, Readers, Reject, Result, Role, ServiceStatus, Share, TaskInfo, Transform,
};
use isobar_operator_state::files;
use isobar_protocol::{ComponentState, RowCounts, TaskId};
use parking_lot::Mutex;

use super::{TaskHandle, Worker};
use crate::bolt::BoltTask;
use crate::bolt::conversion::Converting;
use crate::exchange::frame::Link;
use crate::spout::SpoutTask;
use crate::spout::lanes::Lanes;
use crate::task::context::TaskContext;
use crate::task::meter::Meter;
use crate::task::output::Output;
use crate::task::output::route::Route;
use crate::task::{Body, Task};

impl Worker {
    /// Adds the task to this worker. It gets no turn until it has an executor.
    pub(super) fn build(&mut self, id: TaskId) -> Result<()> {
        self.add_task(id)
            .inspect_err(|error| self.host.notify(Notice::TaskFailed(id, error.clone().masked())))
    }

    fn add_task(&mut self, id: TaskId) -> Result<()> {
        let mailbox = self.router.mailbox(id);
        let endpoint = mailbox.endpoint.clone();
        let service_status = Arc::<ServiceStatus>::default();
        let origin = &self.origins[id.component.0];
        let task_info = TaskInfo {
            address: Address {
                worker: self.router.key.worker.index,
                component: id.component.0,
                task: id.index,
            },
            wake: Arc::new(move || endpoint.wake()),
            service_status: service_status.clone(),
            accuracy_value: self.accuracy_values[id.component.0].clone(),
            lineage: Lineage { id: origin.lineage.clone(), epoch: self.job_assignment.epoch },
            is_from_version_1: origin.is_version_1,
        };
        let transforms = self.registry.transforms(&self.topology[id.component].transforms)?;
        let body = match self.topology[id.component].role.clone() {
            Role::Spout { event_time } => {
                Body::Spout(self.build_spout(id, event_time, transforms, task_info)?.into())
            }
            Role::Bolt | Role::Sink => Body::Bolt(self.build_bolt(id, transforms, task_info)?.into()),
        };

        let component = &self.topology[id.component];
        let meter = Arc::<Mutex<Meter>>::default();
        let context = TaskContext {
            id,
            name: component.name.clone(),
            key_groups: self.topology.key_groups,
            host: self.host.clone(),
            router: self.router.clone(),
            storage: self.storage.clone(),
            mailbox: mailbox.clone(),
            meter: meter.clone(),
            output: self.build_output(id)?,
            counters: Counters::default(),
            idle: Duration::ZERO,
            notices: Vec::new(),
            counts: RowCounts::default(),
        };
        let task = Arc::new(Mutex::new(Task::new(body, context)));
        let waits = component.traits.waits;
        self.tasks.insert(id, TaskHandle { id, task, mailbox, waits, meter, service_status });
        Ok(())
    }

    fn build_spout(
        &mut self,
        id: TaskId,
        event_time: Option<EventTime>,
        transforms: Vec<Arc<dyn Transform>>,
        task_info: TaskInfo,
    ) -> Result<SpoutTask> {
        let mut spout = self.registry.spout(&self.topology[id.component].operator)?;
        self.subprocesses.watch(id, spout.open(task_info.clone()));
        let pace = self.pace.clone().or_else(|| spout.pace());
        let mut edges = self.topology.components.iter().flat_map(|component| &component.inputs);
        let needs_traces = edges.any(|edge| Reject::is_side_stream(edge.stream));
        let lanes = Lanes::new(spout, transforms, needs_traces, task_info.wake);
        let share = Share {
            key_groups: self.topology.key_groups,
            owned: self.ownership_with(id).groups_of(id.index),
            may_cut: self.topology[id.component].traits.readers == Readers::ByRange,
        };
        Ok(SpoutTask::new(lanes, share, event_time, pace))
    }

    fn build_bolt(
        &mut self,
        id: TaskId,
        transforms: Vec<Arc<dyn Transform>>,
        task_info: TaskInfo,
    ) -> Result<BoltTask> {
        let component = &self.topology[id.component];
        let owned = self.job_assignment.ownerships[id.component.0].groups_of(id.index);
        let mut bolt = self.registry.bolt(&component.operator, self.topology.key_groups, &owned)?;
        let mut converting = None;
        if let (Some(storage), Some(checkpoint)) = (&self.storage, &self.checkpoint) {
            let ComponentState { extents, conversion, .. } = &checkpoint[id.component.0];
            files::restore(storage, extents, bolt.state())?;
            if !conversion.is_empty() {
                converting =
                    Some(Converting::new(conversion, &owned, self.topology.key_groups, &self.registry)?);
            }
        }
        self.subprocesses.watch(id, bolt.open(task_info)?);
        let mut bolt_task = BoltTask::new(bolt, transforms, component.is_sink(), converting);
        for (input, from) in self.inputs_of(id.component) {
            for sender in self.tasks_of(from) {
                bolt_task.open(self.incoming(Link { sender, receiver: id, input }));
            }
        }
        Ok(bolt_task)
    }

    /// A route for each input of another component that reads this task's.
    fn build_output(&self, sender: TaskId) -> Result<Output> {
        let routes = self.topology.readers(sender.component).map(|(reader, input)| {
            let channels =
                self.tasks_of(reader).map(|receiver| self.channel(Link { sender, receiver, input }));
            let component = &self.topology[reader];
            let combiner =
                component.inputs[input].combiner.as_ref().map(|operator| self.registry.combiner(operator));
            let ownership = &self.job_assignment.ownerships[reader.0];
            Ok(Route::new((reader, component), input, combiner.transpose()?, ownership, channels))
        });
        routes.collect::<Result<_>>().map(Output::new)
    }
}
