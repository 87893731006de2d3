//! Executors: each gives turns to one task or a fused chain, and sleeps when none has work.
//!
//! Fusing changes only who gives a task its turns. The channel stays, as a queue that the same thread
//! fills and then empties at once, so a chain can be joined or split at any time.

use std::collections::BTreeMap;
use std::sync::Arc;

use isobar_dataflow::{Result, Wake};
use isobar_protocol::TaskId;

use crate::worker::TaskHandle;
use crate::worker::pool::{ExecutorId, Pool};

pub struct Executors {
    pub pool: Arc<Pool>,
    cores: usize,
    running: BTreeMap<Vec<TaskId>, ExecutorId>,
}

impl Executors {
    pub fn new(cores: usize) -> Self {
        Self { pool: Arc::default(), cores, running: BTreeMap::new() }
    }

    /// Leaves exactly one executor running for each chain. Those that wait take no thread from the others.
    pub fn run(&mut self, chains: Vec<Vec<TaskHandle>>) -> Result<()> {
        let waiting = chains.iter().filter(|chain| chain.iter().any(|handle| handle.waits)).count();
        self.pool.resize(self.cores + waiting)?;
        let mut previous = std::mem::take(&mut self.running);
        for chain in chains {
            let ids: Vec<_> = chain.iter().map(|handle| handle.id).collect();
            let executor = previous.remove(&ids).unwrap_or_else(|| self.start(&chain));
            self.running.insert(ids, executor);
        }
        for executor in previous.into_values() {
            self.pool.remove(executor);
        }
        Ok(())
    }

    fn start(&self, chain: &[TaskHandle]) -> ExecutorId {
        let tasks: Vec<_> = chain.iter().map(|handle| handle.task.clone()).collect();
        let id = self.pool.add(Arc::new(move || tasks.iter().filter_map(|task| task.lock().turn()).min()));
        let pool = self.pool.clone();
        let wake: Wake = Arc::new(move || pool.wake(id));
        for handle in chain {
            handle.mailbox.endpoint.set_waker(wake.clone());
        }
        wake();
        id
    }
}

impl Drop for Executors {
    fn drop(&mut self) {
        self.pool.close();
    }
}
