//! A job of a source and a vertex `work`, as a fluid, on an engine that restarts it to rescale.

use std::cell::RefCell;
use std::time::Duration;

use isobar_optimizer::{Job, Learned, Policy, SampleHistory};
use isobar_steering::{
    Autoscaler, AutoscalerOptions, Bounds, BusyTime, Counters, Engine, JobReading, Limit, ListedJob, Result,
    ScalingEvent, Vertex,
};
use rand::prelude::*;

pub const SOURCE: usize = 0;
const WORK: usize = 1;
const TICKS: u32 = 10;
/// A restart stops the job for so many ticks.
const DOWNTIME: u32 = 5;
const NOISE: f64 = 0.03;
/// The job is behind if its oldest row has waited for more seconds.
const BEHIND: f64 = 2.0;

pub struct Cluster {
    /// The rows a second that a vertex takes with so many executors.
    pub capacity: fn(usize, f64) -> f64,
    pub parallelism: [usize; 2],
    /// What the source tells.
    pub tells_busy_time: bool,
    pub tells_lag: bool,
    backlog: f64,
    counters: [Counters; 2],
    requested: RefCell<Option<[usize; 2]>>,
    down_for: u32,
    random: StdRng,
}

impl Cluster {
    pub fn new(parallelism: [usize; 2]) -> Self {
        Self {
            capacity: |vertex, executors| executors * [5000.0, 49.0][vertex],
            parallelism,
            tells_busy_time: true,
            tells_lag: true,
            backlog: 0.0,
            counters: Default::default(),
            requested: RefCell::default(),
            down_for: 0,
            random: StdRng::seed_from_u64(26),
        }
    }

    fn tick(&mut self, rate: f64) {
        let seconds = 1.0 / f64::from(TICKS);
        self.backlog += rate * seconds;
        if let Some(parallelism) = self.requested.take() {
            self.parallelism = parallelism;
            self.counters = Default::default();
            self.down_for = DOWNTIME;
        }
        if self.down_for > 0 {
            self.down_for -= 1;
            return;
        }

        let speed = self.random.random_range(1.0 - NOISE..1.0 + NOISE);
        let capacities = [SOURCE, WORK].map(|at| speed * (self.capacity)(at, self.parallelism[at] as f64));
        let rows = self.backlog.min(capacities[SOURCE].min(capacities[WORK]) * seconds);
        // A source that tells no lag skips what it cannot give in time.
        self.backlog = if self.tells_lag { self.backlog - rows } else { 0.0 };
        for (at, counters) in self.counters.iter_mut().enumerate() {
            let busiest = counters.busy.unwrap_or_default().busiest + rows / capacities[at];
            counters.busy = Some(BusyTime { total: busiest * self.parallelism[at] as f64, busiest });
            counters.age += seconds;
            counters.rows_in += rows;
            counters.rows_out += rows;
        }
    }
}

fn listed() -> ListedJob {
    ListedJob { id: "1".into(), name: "job".into() }
}

impl Engine for Cluster {
    fn jobs(&self) -> Result<Vec<ListedJob>> {
        Ok(vec![listed()])
    }

    fn read(&self, _: &ListedJob) -> Result<JobReading> {
        let vertex = |at: usize, name: &str| Vertex {
            id: name.into(),
            name: name.into(),
            inputs: Vec::from_iter(0..at),
            parallelism: self.parallelism[at],
            limit: Limit { most: 64, because: "that is its most".into() },
            counters: Some(self.counters[at]),
            ..Vertex::default()
        };
        let mut source = vertex(SOURCE, "rows");
        if let Some(counters) = &mut source.counters {
            counters.busy = counters.busy.filter(|_| self.tells_busy_time);
            counters.pending = self.tells_lag.then_some(self.backlog);
        }
        let uptime = Duration::from_secs_f64(self.counters[WORK].age);
        Ok(JobReading { vertices: vec![source, vertex(WORK, "work")], uptime, ..JobReading::default() })
    }

    fn rescale(&self, _: &ListedJob, _: &JobReading, parallelism: &[usize]) -> Result<()> {
        self.requested.replace(parallelism.try_into().ok());
        Ok(())
    }
}

/// A cluster under an autoscaler that reads it once a second, and what has come of that.
pub struct Steered {
    pub cluster: Cluster,
    autoscaler: Autoscaler,
    now: Duration,
    pub slot_seconds: usize,
    pub restarts: usize,
    pub seconds_behind: usize,
    /// For each move that was weighed, by what share its predicted capacity was wrong.
    pub capacity_errors: Vec<f64>,
    pub transcript: String,
}

impl Steered {
    pub fn job() -> Job {
        Job { cooldown: Duration::from_secs(6), restart: Some(Duration::from_secs(3)), ..Job::default() }
    }

    pub fn learned(cluster: Cluster) -> Self {
        Self::new(cluster, Self::job(), |job| Box::new(Learned::new(job, &SampleHistory::default())))
    }

    pub fn new(cluster: Cluster, job: Job, policy: fn(Job) -> Box<dyn Policy>) -> Self {
        let options = AutoscalerOptions {
            job,
            bounds: Bounds::default(),
            interval: Duration::from_secs(1),
            applies: true,
            allows_state_loss: false,
            once: false,
            origin: Duration::ZERO,
        };
        let reading = cluster.read(&listed()).expect("a simulated job is always running");
        Self {
            autoscaler: Autoscaler::new(options, reading, Duration::ZERO, policy),
            cluster,
            now: Duration::ZERO,
            slot_seconds: 0,
            restarts: 0,
            seconds_behind: 0,
            capacity_errors: Vec::new(),
            transcript: String::new(),
        }
    }

    /// Each rate lasts for a second.
    pub fn play(&mut self, rates: impl IntoIterator<Item = f64>) {
        let job = &listed();
        for rate in rates {
            for _ in 0..TICKS {
                self.cluster.tick(rate);
            }
            self.now += Duration::from_secs(1);
            self.slot_seconds += self.cluster.parallelism[SOURCE].max(self.cluster.parallelism[WORK]);
            self.seconds_behind += usize::from(self.cluster.backlog > BEHIND * rate);
            let news = match self.autoscaler.step(&self.cluster, job, self.cluster.read(job), self.now) {
                Some(ScalingEvent::Requested(asked)) => {
                    self.restarts += 1;
                    let capacity = (self.cluster.capacity)(WORK, asked.to.executors[WORK] as f64);
                    self.capacity_errors
                        .extend(asked.weighed.first().map(|best| (best.capacity / capacity - 1.0).abs()));
                    format!("{:?}, because {}", asked.to.executors, asked.because)
                }
                Some(ScalingEvent::Steady { .. }) => "steady".into(),
                Some(ScalingEvent::Limited(why) | ScalingEvent::Trouble(why)) => why,
                _ => continue,
            };
            self.transcript += &format!("{:?}: {news}\n", self.now);
        }
    }

    pub fn hold(&mut self, rate: f64, seconds: usize) {
        self.play(std::iter::repeat_n(rate, seconds));
    }
}
