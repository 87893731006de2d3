//! Executors: each gives turns to one task or a fused chain, and sleeps when none has work.
//!
//! Fusing changes only who gives a task its turns. The channel stays, as a queue that the same thread
//! fills and then empties at once, so a chain can be joined or split at any time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use isobar_dataflow::Result;
use isobar_protocol::TaskId;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Notify;
use tokio::task::{AbortHandle, yield_now};
use tokio::time::timeout;

use crate::worker::TaskHandle;

/// Room for the most deeply nested expression that a script may have. Only what is touched is used.
const STACK_BYTES: usize = 32 << 20;

pub struct Executors {
    /// `None` only while dropping.
    runtime: Option<Runtime>,
    pool: Handle,
    running: BTreeMap<Vec<TaskId>, AbortHandle>,
}

impl Executors {
    pub fn new(threads: usize) -> Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("executor")
            .thread_stack_size(STACK_BYTES)
            // A turn is long next to the cost of looking at the timers and at work from other threads.
            .event_interval(2)
            .global_queue_interval(2)
            .enable_time()
            .build()
            .map_err(|error| format!("cannot start {threads} executor threads: {error}"))?;
        Ok(Self { pool: runtime.handle().clone(), runtime: Some(runtime), running: BTreeMap::new() })
    }

    pub fn pool(&self) -> Handle {
        self.pool.clone()
    }

    /// Leaves exactly one executor running for each chain. An executor only ever stops between turns.
    pub fn run(&mut self, chains: Vec<Vec<TaskHandle>>) {
        let mut previous = std::mem::take(&mut self.running);
        for chain in chains {
            let ids: Vec<_> = chain.iter().map(|handle| handle.id).collect();
            let executor = previous.remove(&ids).unwrap_or_else(|| {
                let bell = Arc::new(Notify::new());
                chain.iter().for_each(|handle| handle.mailbox.connect(bell.clone()));
                self.pool.spawn(execute(chain, bell)).abort_handle()
            });
            self.running.insert(ids, executor);
        }
        previous.values().for_each(AbortHandle::abort);
    }
}

impl Drop for Executors {
    /// Does not wait for the threads, since a sink may be stuck in a write.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

async fn execute(chain: Vec<TaskHandle>, bell: Arc<Notify>) {
    loop {
        match chain.iter().filter_map(|handle| handle.task.lock().turn()).min() {
            Some(Duration::ZERO) => {}
            Some(rest) => drop(timeout(rest, bell.notified()).await),
            None => bell.notified().await,
        }
        yield_now().await;
    }
}
