//! The loop that carries out nimbus's orders.

use std::sync::Arc;

use isobar_coordination::{Assignment, Notice, Order, SupervisorEnd};
use isobar_dataflow::{Registry, Result};

use crate::executor::Executors;
use crate::host::{Machine, guarded, process_usage};
use crate::worker::Worker;

/// Serves one job, until nimbus drops its end of the link.
pub fn supervise(link: &SupervisorEnd, registry: Arc<Registry>) {
    let Some(Order::Start(assignment)) = link.receive() else { return };
    if let Err(error) = guarded(|| serve(link, registry, *assignment)) {
        link.notifier.notify(Notice::Failed(error));
        while let Some(order) = link.receive() {
            if matches!(order, Order::Measure) {
                link.notifier.notify(Notice::Measured(Box::new(process_usage(Default::default()))));
            }
        }
    }
}

fn serve(link: &SupervisorEnd, registry: Arc<Registry>, assignment: Assignment) -> Result<()> {
    let mut executors = Executors::new(assignment.threads)?;
    let host = Arc::new(Machine::new(executors.pool.clone(), link.notifier.clone()));
    let mut worker = Worker::start(assignment, registry, host)?;
    executors.run(worker.chains());
    while let Some(order) = link.receive() {
        if matches!(order, Order::Measure) {
            link.notifier.notify(Notice::Measured(Box::new(process_usage(worker.measure()))));
        } else {
            worker.obey(order)?;
            executors.run(worker.chains());
        }
    }
    Ok(())
}
