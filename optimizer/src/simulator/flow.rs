//! The true costs of the simulated engine: what a sizing uses at a steady rate.

use isobar_types::display::MEGABYTE;

use crate::{Job, Room, Sizing, StageSample, ratio};

/// CPU seconds for each batch: in any stage, on an executor of its own, in a subprocess, and between workers.
const BATCH: f64 = 50e-6;
const HANDOVER: f64 = 110e-6;
const PIPE: f64 = 500e-6;
const NETWORK: f64 = 150e-6;
/// CPU seconds for each row that goes between workers.
const REMOTE_ROW: f64 = 0.05e-6;
const IDLE_WORKER_CORES: f64 = 0.003;
/// Workers share the pages of their program.
const PROGRAM_BYTES: f64 = 6.0 * MEGABYTE;
const WORKER_BYTES: f64 = 7.0 * MEGABYTE;
const SUBPROCESS_BYTES: f64 = 5.0 * MEGABYTE;
const THREAD_BYTES: f64 = 0.15 * MEGABYTE;
const ROW_BYTES: f64 = 8.0;
/// The batches that an executor holds at a time.
const HELD_BATCHES: f64 = 4.0;
/// Rows cost this much more when every core is busy.
const CONTENTION: f64 = 0.2;
/// How busy the cores are is judged by this many stages. Those after them see few rows.
pub(super) const COSTLY_STAGES: usize = 3;
/// Timers fire no more often than this.
const MIN_LINGER_SECONDS: f64 = 1e-3;
/// How long an executor's credit takes to come back, and how much longer from another worker.
const CREDIT_SECONDS: f64 = 20e-6;
const REMOTE_CREDIT_SECONDS: f64 = 100e-6;
/// Queues stop growing at this utilisation, since backpressure holds the rest at the source.
const MAX_QUEUEING: f64 = 0.95;

/// What a stage truly costs.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// The seconds on a core for each row.
    pub cpu: f64,
    /// The seconds of waiting for each row.
    pub wait: f64,
    /// The CPU seconds more for a row that comes from another thread.
    pub crossing: f64,
    /// The CPU seconds for each key that a batch has.
    pub visit: f64,
    /// The rows that it emits for each that it takes.
    pub selectivity: f64,
    /// The most rows a second that it emits.
    pub most_out: f64,
    /// The rows a second that a service which it calls can take, however many executors call it.
    pub outside_limit: f64,
    /// The share of its rows that have one key.
    pub hot_share: f64,
    /// How many distinct keys its rows have.
    pub keys: f64,
    /// The size of its state, over all executors.
    pub state_bytes: f64,
}

impl Cost {
    /// A stage that takes these CPU seconds a row, passes each on, and has no other cost or limit.
    pub fn of(cpu: f64) -> Self {
        Self {
            cpu,
            wait: 0.0,
            crossing: 0.0,
            visit: 0.0,
            selectivity: 1.0,
            most_out: f64::MAX,
            outside_limit: f64::MAX,
            hot_share: 0.0,
            keys: 0.0,
            state_bytes: 0.0,
        }
    }

    /// The share of the stage's work that falls to its busiest executor.
    fn busiest_share(&self, executors: f64, is_keyed: bool) -> f64 {
        // Keys fall on executors unevenly, and the more so the fewer there are for each.
        let uneven =
            if is_keyed { 1.0 + (executors * executors.ln() / self.keys.max(1.0)).sqrt() } else { 1.0 };
        (self.hot_share + (1.0 - self.hot_share) * uneven / executors).min(1.0)
    }
}

/// A sizing at a steady rate. The stages' numbers are for one second.
pub(super) struct Flow {
    pub stages: Vec<StageSample>,
    pub cores: f64,
    pub memory_bytes: f64,
    /// Of the busiest executor, or of the cores.
    pub utilisation: f64,
    /// The seconds that a batch takes through the stages.
    pub work: f64,
}

/// A job on a cluster, with what each of its stages truly costs.
pub(super) struct CostModel<'a> {
    pub job: &'a Job,
    pub room: &'a Room,
    pub costs: &'a [Cost],
}

impl CostModel<'_> {
    /// `slowness` is the factor by which noise makes all work dearer.
    pub(super) fn flow(&self, sizing: &Sizing, rate: f64, slowness: f64) -> Flow {
        let workers = sizing.workers as f64;
        let available = self.room.cores_for(self.job, sizing.workers);
        let crowding = (rate * self.costs.iter().take(COSTLY_STAGES).map(|cost| cost.cpu).sum::<f64>()
            / available)
            .min(1.0);
        let slowness = slowness * (1.0 + CONTENTION * crowding * crowding);
        let mut flow = Flow {
            stages: Vec::new(),
            cores: workers * IDLE_WORKER_CORES,
            memory_bytes: PROGRAM_BYTES + workers * WORKER_BYTES + sizing.threads() as f64 * THREAD_BYTES,
            utilisation: 0.0,
            work: 0.0,
        };
        let flushes = 1.0 / sizing.linger.as_secs_f64().max(MIN_LINGER_SECONDS);
        let mut rows = rate;
        let mut senders = 1.0;
        let mut batches = 0.0;
        let mut chain_utilisation = 0.0;
        for (at, (stage, cost)) in self.job.stages.iter().zip(self.costs).enumerate() {
            let executors = sizing.executors[at] as f64;
            let is_own = !sizing.fused[at];
            if is_own {
                let channels = senders * if stage.keyed { executors } else { 1.0 };
                batches = (rows / sizing.batch_rows as f64).max(flushes * channels).min(rows);
                chain_utilisation = 0.0;
            }
            let remote_share = if at == 0 { 0.0 } else { 1.0 - 1.0 / executors.max(senders).min(workers) };
            let keys = cost.keys / executors;
            // The distinct keys in a batch, if each is as likely as another.
            let visited = -keys * (-ratio(rows, batches * keys)).exp_m1();
            let each_batch = BATCH + PIPE * f64::from(stage.spawns) + visited * cost.visit;
            let cpu =
                (rows * (cost.cpu + cost.crossing * f64::from(is_own)) + batches * each_batch) * slowness;
            let busy = cpu.max(rows * executors / cost.outside_limit) + rows * cost.wait;
            let busiest = busy * cost.busiest_share(executors, stage.keyed);
            chain_utilisation += busiest
                * (1.0
                    + (CREDIT_SECONDS + REMOTE_CREDIT_SECONDS * remote_share) / sizing.queue.as_secs_f64());
            flow.utilisation = flow.utilisation.max(chain_utilisation);
            // The wait in an M/D/1 queue, which is shorter where several executors share it.
            let queueing = chain_utilisation.min(MAX_QUEUEING);
            flow.work += ratio(busy, batches) * (1.0 + 0.5 * queueing / (1.0 - queueing) / executors.sqrt());
            flow.cores += cpu
                + (batches * (HANDOVER * f64::from(is_own) + NETWORK * remote_share)
                    + rows * remote_share * REMOTE_ROW)
                    * slowness;
            flow.memory_bytes += cost.state_bytes
                + executors
                    * (SUBPROCESS_BYTES * f64::from(stage.spawns)
                        + HELD_BATCHES * ROW_BYTES * ratio(rows, batches));
            let rows_out = (rows * cost.selectivity).min(cost.most_out);

            flow.stages.push(StageSample {
                rows_in: rows,
                rows_out,
                busy,
                busiest,
                cpu,
                state_keys: cost.keys,
                state_bytes: cost.state_bytes,
                bytes_out: rows_out * ROW_BYTES,
                ..StageSample::default()
            });
            rows = rows_out;
            senders = if at == 0 { 1.0 } else { executors };
        }
        flow.utilisation = flow.utilisation.max(flow.cores / available);
        flow
    }
}
