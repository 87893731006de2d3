//! The `rates` policy against a fluid model of a source, a keyed stage and a sink.

use std::time::Duration;

use isobar_optimizer::{Decision, Job, Objective, Policy, Rates, Sample, Sizing, Stage, StageSample, Supply};

const TICK: f64 = 0.25;
const WORK: usize = 1;
const SINK: usize = 2;

struct Simulation {
    policy: Rates,
    cores: f64,
    sizing: Sizing,
    now: f64,
    backlog: f64,
    /// Seconds a row, for each stage.
    costs: [f64; 3],
    /// The share of the keyed stage's rows that have one key.
    hot_share: f64,
    /// The sink waits on a service that takes this many rows a second, however many executors call it.
    sink_limit: Option<f64>,
    selectivity: f64,
    /// Latency that no setting removes.
    fixed_latency: f64,
    moves: Vec<String>,
    warnings: Vec<String>,
}

fn job(cores: usize) -> Job {
    let stage = |name: &str, inputs: &[usize]| Stage {
        name: name.into(),
        inputs: inputs.into(),
        max_executors: 128,
        keyed: name == "work",
        ..Stage::default()
    };
    Job {
        stages: vec![stage("source", &[]), stage("work", &[0]), stage("sink", &[1])],
        objective: Objective { latency: Duration::from_millis(200), ..Objective::default() },
        cores,
        ..Job::default()
    }
}

impl Simulation {
    fn new(job: Job) -> Self {
        Self {
            sizing: job.initial_sizing(),
            cores: job.cores as f64,
            policy: Rates::new(job),
            now: 0.0,
            backlog: 0.0,
            costs: [1e-6, 50e-6, 1e-6],
            hot_share: 0.0,
            sink_limit: None,
            selectivity: 1.0,
            fixed_latency: 0.0,
            moves: Vec::new(),
            warnings: Vec::new(),
        }
    }

    fn sample(&mut self, rate: f64) -> Sample {
        let executors = |stage: usize| self.sizing.executors[stage] as f64;
        let shares = [1.0 / executors(0), self.hot_share.max(1.0 / executors(WORK)), 1.0 / executors(SINK)];
        let sink_cost = self.sink_limit.map_or(self.costs[SINK], |limit| executors(SINK) / limit);
        let reach = [1.0, 1.0, self.selectivity];
        let busy = [self.costs[0], self.costs[WORK], sink_cost * self.selectivity];
        let cpu = [self.costs[0], self.costs[WORK], self.costs[SINK] * self.selectivity];
        let slowest = (0..3).map(|stage| busy[stage] * shares[stage]).fold(0.0, f64::max);
        let capacity = (1.0 / slowest).min(self.cores / cpu.iter().sum::<f64>());
        let rows = (self.backlog + rate * TICK).min(capacity * TICK);
        self.backlog += rate * TICK - rows;
        self.now += TICK;

        let stage = |at: usize| StageSample {
            rows_in: rows * reach[at],
            rows_out: rows * reach.get(at + 1).unwrap_or(&0.0),
            busy: rows * busy[at],
            busiest: rows * busy[at] * shares[at],
            cpu: rows * cpu[at],
            supply: (at == 0).then_some(Supply::Arriving { rows: rate * TICK, backlog: self.backlog }),
            ..StageSample::default()
        };
        let latency = self.sizing.linger.as_secs_f64() + self.fixed_latency + self.backlog / capacity;
        Sample {
            at: Duration::from_secs_f64(self.now),
            interval: Duration::from_secs_f64(TICK),
            stages: (0..3).map(stage).collect(),
            latency: (rows > 0.0).then(|| Duration::from_secs_f64(latency)),
            ..Sample::default()
        }
    }

    fn run(&mut self, seconds: f64, rate: f64) {
        for _ in 0..(seconds / TICK) as usize {
            let sample = self.sample(rate);
            match self.policy.decide(&sample, &self.sizing) {
                Some(Decision::Move { to, because, .. }) => {
                    self.moves
                        .push(format!("{} because {because}", job(1).describe_change(&self.sizing, &to)));
                    assert!(!because.is_empty());
                    self.sizing = to;
                }
                Some(Decision::Warn(sentence)) => self.warnings.push(sentence),
                None => {}
            }
        }
    }
}

#[test]
fn a_tenfold_step_after_a_long_idle_time_is_met_in_seconds_and_given_back() {
    let mut simulation = Simulation::new(job(16));
    simulation.run(3600.0, 10_000.0);
    assert_eq!(
        (&simulation.sizing.executors[..], &simulation.sizing.fused[..]),
        (&[1, 1, 1][..], &[false, true, true][..])
    );

    simulation.run(3.0, 100_000.0);
    assert_eq!(simulation.backlog, 0.0);
    simulation.run(30.0, 100_000.0);
    assert_eq!(simulation.sizing.executors, [1, 8, 1]);
    assert!(
        simulation.moves.iter().any(|sentence| sentence.contains("the input brings work 100,000 rows/s"))
    );

    simulation.run(10.0, 1_000.0);
    assert_eq!(
        (&simulation.sizing.executors[..], &simulation.sizing.fused[..]),
        (&[1, 1, 1][..], &[false, true, true][..])
    );
    assert_eq!(simulation.warnings, [""; 0]);
}

#[test]
fn oscillating_load_causes_a_bounded_number_of_moves() {
    for half_period in [0.25, 1.0, 4.0, 7.0] {
        let mut simulation = Simulation::new(job(16));
        for _ in 0..(600.0 / half_period) as usize {
            simulation.run(half_period, 60_000.0);
            simulation.run(half_period, 2_000.0);
        }
        assert!(simulation.moves.len() <= 12, "every {half_period} s: {:#?}", simulation.moves);
    }
}

#[test]
fn a_hot_key_stops_growth_and_is_named() {
    let mut simulation = Simulation::new(job(16));
    simulation.hot_share = 0.95;
    simulation.run(60.0, 40_000.0);
    assert_eq!(simulation.sizing.executors[WORK], 1, "{:#?}", simulation.moves);
    assert!(
        simulation.moves.iter().any(|sentence| sentence.contains("a key is hot")),
        "{:#?}",
        simulation.moves
    );
    assert!(simulation.warnings[0].contains("more executors do not help"));
}

#[test]
fn growth_that_a_slow_sink_cannot_use_is_undone() {
    let mut simulation = Simulation::new(job(16));
    simulation.sink_limit = Some(2_000.0);
    simulation.costs[WORK] = 1e-6;
    simulation.run(1.0, 5_000.0);
    assert!(simulation.sizing.executors[SINK] > 1);
    simulation.run(60.0, 5_000.0);
    assert_eq!(simulation.sizing.executors[SINK], 1, "{:#?}", simulation.moves);
    assert!(simulation.warnings[0].contains("sink takes at most 2,000 rows/s"), "{:?}", simulation.warnings);
}

#[test]
fn a_backlog_is_drained_and_not_taken_for_lasting_demand() {
    let mut simulation = Simulation::new(job(16));
    simulation.run(10.0, 5_000.0);
    simulation.backlog = 1_000_000.0;
    simulation.run(12.0, 5_000.0);
    assert_eq!((simulation.backlog, simulation.sizing.executors[WORK]), (0.0, 1), "{:#?}", simulation.moves);
}

#[test]
fn a_stage_that_gets_its_rows_in_bursts_is_not_scaled_down_between_them() {
    let mut simulation = Simulation::new(job(16));
    simulation.costs = [1e-6, 1e-6, 100e-6];
    simulation.run(10.0, 20_000.0);
    assert_eq!(simulation.sizing.executors[SINK], 3);
    simulation.selectivity = 0.0;
    simulation.run(60.0, 20_000.0);
    assert_eq!(simulation.sizing.executors[SINK], 3);
}

#[test]
fn missing_stale_or_nonsensical_samples_change_nothing() {
    let spoilers: [fn(&mut Sample); 4] = [
        |sample| sample.stages[WORK].busy = f64::NAN,
        |sample| sample.stages[WORK].rows_in = -1.0,
        |sample| sample.stages.truncate(1),
        |sample| sample.at = Duration::ZERO,
    ];
    let mut simulation = Simulation::new(job(16));
    for spoil in spoilers {
        let mut sample = simulation.sample(100_000.0);
        spoil(&mut sample);
        assert_eq!(simulation.policy.decide(&sample, &simulation.sizing), None);
    }
    simulation.run(TICK, 100_000.0);
    assert_eq!(simulation.moves.len(), 1);
}

#[test]
fn too_few_cores_are_reported_with_the_number_that_would_do() {
    let mut simulation = Simulation::new(job(2));
    simulation.run(30.0, 100_000.0);
    assert_eq!(simulation.sizing.executors, [1, 2, 1]);
    assert_eq!(
        simulation.warnings,
        ["The objective cannot be met: 100,000 rows/s need 5.2 cores and the job has 2; give it 6."]
    );
}

#[test]
fn the_sizing_follows_a_cost_that_drifts() {
    let mut simulation = Simulation::new(job(16));
    simulation.run(10.0, 20_000.0);
    assert_eq!(simulation.sizing.executors[WORK], 2);
    simulation.costs[WORK] = 200e-6;
    simulation.run(30.0, 20_000.0);
    assert_eq!((simulation.sizing.executors[WORK], simulation.backlog), (6, 0.0), "{:#?}", simulation.moves);
}

#[test]
fn a_throughput_objective_keeps_capacity_for_rows_that_have_not_come() {
    let mut job = job(16);
    job.objective.throughput = Some(50_000.0);
    let mut simulation = Simulation::new(job);
    simulation.run(30.0, 100.0);
    assert_eq!(simulation.sizing.executors[WORK], 4);
}

#[test]
fn linger_and_batch_size_are_as_high_as_the_objective_allows() {
    let mut simulation = Simulation::new(job(16));
    simulation.run(10.0, 10_000.0);
    assert_eq!((simulation.sizing.linger, simulation.sizing.batch_rows), (Duration::from_millis(100), 128));
    simulation.fixed_latency = 0.16;
    simulation.run(10.0, 10_000.0);
    assert_eq!(simulation.sizing.linger, Duration::from_millis(25));
    simulation.fixed_latency = 0.0;
    simulation.run(30.0, 10_000.0);
    assert_eq!(simulation.sizing.linger, Duration::from_millis(100));
}

#[test]
fn pinned_batch_settings_stay_and_the_miss_is_reported() {
    let pinned =
        Job { pinned_batch_rows: Some(5000), pinned_linger: Some(Duration::from_secs(1)), ..job(16) };
    let mut simulation = Simulation::new(pinned);
    simulation.run(30.0, 10_000.0);
    assert_eq!((simulation.sizing.linger, simulation.sizing.batch_rows), (Duration::from_secs(1), 5000));
    assert!(simulation.warnings[0].contains("p99 latency is 1.0 s against an objective of 200 ms"));
}

#[test]
fn a_backlog_that_grows_is_reported_even_if_the_cores_should_be_enough() {
    let mut simulation = Simulation::new(job(4));
    simulation.cores = 1.0;
    simulation.run(30.0, 40_000.0);
    assert!(simulation.warnings[0].contains("rows are overdue"), "{:?}", simulation.warnings);
}
