//! A real worker's loop: carries out nimbus's orders, and watches its own memory meanwhile.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use isobar_coordination::{Measurement, Notice, Order, WorkerKey};
use isobar_dataflow::{Error, Registry, Result};
use isobar_operator_state::spill;
use isobar_types::display::whole_megabytes;

use crate::exchange::Exchange;
use crate::exchange::router::Router;
use crate::host::guarded;
use crate::worker::executor::Executors;
use crate::worker::machine::{Machine, Notify, process_usage};
use crate::worker::memory_budget::MemoryBudget;
use crate::worker::{Worker, allocator};

/// State grows by some tens of megabytes at most in this time.
const MEMORY_CHECK: Duration = Duration::from_millis(50);

/// Is a job's only worker, until the sender of `orders` is dropped.
pub fn serve_in_process(
    key: WorkerKey,
    orders: &Receiver<Order>,
    notify: impl Fn(Notice) + Send + Sync + 'static,
    registry: Arc<Registry>,
) {
    serve(key, orders, &(Arc::new(notify) as Notify), registry, None);
}

/// Is a worker until the sender of `orders` is dropped. After a failure it only answers nimbus's questions.
pub fn serve(
    key: WorkerKey,
    orders: &Receiver<Order>,
    notify: &Notify,
    registry: Arc<Registry>,
    exchange: Option<Arc<Exchange>>,
) {
    notify(Notice::Ready(exchange.as_ref().map(|exchange| exchange.address.clone()).unwrap_or_default()));
    let Err(error) = guarded(|| work(key, orders, notify, registry, exchange)) else { return };
    notify(Notice::Failed(error));
    for order in orders {
        match order {
            Order::Measure => {
                notify(Notice::Measured(Measurement { usage: process_usage(), ..Default::default() }.into()))
            }
            Order::Describe => notify(Notice::Described(None)),
            _ => {}
        }
    }
}

/// Restores the tasks that the first order assigns, and obeys the rest.
fn work(
    key: WorkerKey,
    orders: &Receiver<Order>,
    notify: &Notify,
    registry: Arc<Registry>,
    exchange: Option<Arc<Exchange>>,
) -> Result<()> {
    let assignment = match orders.recv() {
        Ok(Order::Restore(assignment)) => assignment,
        Ok(_) => return Err(Error::Unavailable("a worker had not been given its tasks yet".into())),
        Err(_) => return Ok(()),
    };

    allocator::configure();
    let mut executors = Executors::new(assignment.threads);
    let machine = Machine::new(
        assignment.job_assignment.origin,
        assignment.threads,
        executors.pool.clone(),
        notify.clone(),
        exchange.clone(),
    );
    let host = Arc::new(machine?);
    let router = Router::new(key, host.clone());
    if let Some(exchange) = &exchange {
        let _ = exchange.router.set(router.clone());
    }
    let mut budget = MemoryBudget::default();
    let mut allot = |limit, held| spill::set_budget(budget.next(limit, held, spill::resident_bytes()));
    allot(assignment.memory_bytes, process_usage().rss_bytes);
    let mut worker = Worker::restore(*assignment, registry, host, router)?;

    let mut limit = None;
    loop {
        match orders.recv_timeout(MEMORY_CHECK) {
            Ok(Order::Peers(peers)) => {
                if let Some(exchange) = &exchange {
                    exchange.connect(&peers)?;
                }
            }
            Ok(Order::Limit { bytes, reason }) => limit = Some((bytes, reason)),
            Ok(order) => {
                worker.obey(order)?;
                executors.run(worker.chains())?;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        if let Some((bytes, reason)) = &limit {
            let held = allocator::release_and_measure(*bytes, || worker.usage().rss_bytes);
            if held > *bytes {
                return Err(out_of_memory(&worker, reason));
            }
            allot(*bytes, held);
        }
    }
}

fn out_of_memory(worker: &Worker, reason: &str) -> Error {
    Error::Final(match worker.largest_state() {
        Some((name, size)) => format!(
            "the job ran out of memory, with {} of state for {} keys in {name}; the keys in use and an index of all keys cannot go to disk, so make {name} keep less, such as by grouping in windows, or {reason}",
            whole_megabytes(size.bytes),
            size.keys
        ),
        None => {
            format!(
                "the job ran out of memory, though it holds no state; lower 'batch.rows', make any subprocess keep less, or {reason}"
            )
        }
    })
}
