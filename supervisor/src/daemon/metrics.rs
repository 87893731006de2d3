//! What a supervisor tells Prometheus: how its workers have fared, which it knows even while no nimbus leads.

use isobar_coordination::{Usage, WorkerKey};
use prometheus::core::Collector;
use prometheus::{CounterVec, IntCounter, IntGauge, IntGaugeVec, Opts, Registry, Result, TextEncoder};

/// A job's id is its name and a suffix that tells its submissions apart.
const WORKER_LABELS: [&str; 2] = ["job_id", "worker"];

/// Its clones share their values.
#[derive(Clone)]
pub struct Metrics {
    registry: Registry,
    pub connected: IntGauge,
    pub started: IntCounter,
    pub lost: IntCounter,
    cpu: CounterVec,
    memory: IntGaugeVec,
}

impl Metrics {
    pub fn new() -> Self {
        Self::register(Registry::new()).expect("invariant: the metrics' names are valid and differ")
    }

    fn register(registry: Registry) -> Result<Self> {
        fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: M) -> Result<M> {
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let cpu = Opts::new("isobar_worker_cpu_seconds_total", "CPU time of a worker and its subprocesses.");
        let memory = Opts::new("isobar_worker_memory_bytes", "Their resident memory.");
        let connected = IntGauge::new("isobar_supervisor_connected", "Whether it reaches the leader.")?;
        let started = IntCounter::new("isobar_workers_started_total", "Workers that it started.")?;
        let lost = IntCounter::new("isobar_workers_lost_total", "Workers that ended unasked.")?;
        Ok(Self {
            connected: add(&registry, connected)?,
            started: add(&registry, started)?,
            lost: add(&registry, lost)?,
            cpu: add(&registry, CounterVec::new(cpu, &WORKER_LABELS)?)?,
            memory: add(&registry, IntGaugeVec::new(memory, &WORKER_LABELS)?)?,
            registry,
        })
    }

    pub fn observe(&self, key: &WorkerKey, usage: Usage) {
        let cpu = self.cpu.with_label_values(&labels(key));
        cpu.inc_by((usage.cpu.as_secs_f64() - cpu.get()).max(0.0));
        self.memory.with_label_values(&labels(key)).set(usage.rss_bytes as i64);
    }

    /// A worker that was never measured has no series to remove.
    pub fn forget(&self, key: &WorkerKey) {
        let _ = self.cpu.remove_label_values(&labels(key));
        let _ = self.memory.remove_label_values(&labels(key));
    }

    pub fn render(&self) -> String {
        TextEncoder::new()
            .encode_to_string(&self.registry.gather())
            .expect("invariant: no gathered family is empty")
    }
}

fn labels(key: &WorkerKey) -> [String; 2] {
    [key.job.clone(), key.worker.to_string()]
}
