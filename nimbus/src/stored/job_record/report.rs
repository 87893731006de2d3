//! The report of a job that has ended, as a job record has it.
//!
//! A field that the first release did not write has a default.

use std::collections::BTreeMap;

use isobar_stored::stored;

use crate::report;

stored!(struct Report for report::Report {
    version: u32,
    name: String,
    state: JobState,
    error: Option<String>,
    elapsed_seconds: f64,
    rows_in: u64,
    rows_out: u64,
    late_rows: u64,
    bad_rows: u64,
    #[serde(default)]
    future_rows: u64,
    #[serde(default)]
    lost_rows: u64,
    cpu_seconds: f64,
    peak_rss_bytes: u64,
    latency_ms: LatencyReport,
    recent_latency_ms: LatencyReport,
    rows_per_second: f64,
    objective_held: f64,
    backlog_rows: u64,
    catch_up_seconds: Option<f64>,
    watermark_held_by: Option<String>,
    restarts: u64,
    last_checkpoint: Option<u64>,
    savepoint: Option<String>,
    shape: Shape,
    workers: Vec<WorkerReport>,
    components: Vec<ComponentReport>,
    reconfigurations: Vec<Box<ReconfigurationReport>>,
    optimizer: OptimizerReport,
    decisions: Vec<Box<DecisionReport>>,
    accuracy: Vec<AccuracyReport>,
    objective: ObjectiveReport,
    objective_met: bool,
    due_per_second: f64,
    interval_latency_ms: Option<f64>,
    bottleneck: Option<String>,
    usage: UsageReport,
    reconfiguration_count: u64,
    checkpoints: Vec<CheckpointReport>,
    failures: Vec<FailureReport>,
    #[serde(default)]
    revision: u64,
    pinned_workers: Option<usize>,
} without id, etag, health);

stored!(#[serde(rename_all = "lowercase")] enum JobState for report::JobState {
    Running,
    Recovering,
    Finished,
    Stopped,
    Failed,
});

stored!(struct LatencyReport for report::LatencyReport {
    mean: f64,
    p50: f64,
    p99: f64,
});

stored!(struct WorkerReport for report::WorkerReport {
    id: String,
    supervisor: String,
    rss_bytes: u64,
} without used_cores);

stored!(struct ComponentReport for report::ComponentReport {
    id: String,
    executors: usize,
    fused: bool,
    pinned_to: Option<String>,
    rows_in: u64,
    rows_out: u64,
    busy_seconds: f64,
    cpu_seconds: f64,
    backpressured_seconds: f64,
    tasks: Vec<ExecutorReport>,
    trouble: Option<String>,
    backlog_rows: Option<u64>,
    outline: Box<Outline>,
    executors_pinned: bool,
    vitals: Vitals,
} without held_log_bytes);

stored!(struct AccuracyReport for report::AccuracyReport {
    component: String,
    name: String,
    value: f64,
    most_accurate: f64,
    least_accurate: f64,
    exhausted: bool,
    steps: u32,
});

stored!(struct ExecutorReport for report::ExecutorReport {
    worker: Option<String>,
    rows_in_per_second: f64,
    rows_out_per_second: f64,
    busy: f64,
    queued_rows: u64,
    state_keys: u64,
    state_bytes: u64,
    backpressured: f64,
    watermark_unix_s: Option<f64>,
});

stored!(struct ReconfigurationReport for report::ReconfigurationReport {
    at_s: f64,
    at_unix_s: f64,
    from: Shape,
    to: Shape,
    reason: String,
    moved_key_groups: usize,
    moved_bytes: u64,
    state_keys: u64,
    pause_ms: f64,
});

stored!(struct Shape for report::Shape {
    workers: usize,
    executors: BTreeMap<String, usize>,
    fused: Vec<String>,
    batch_rows: usize,
    linger_ms: f64,
    queue_ms: f64,
});

stored!(struct OptimizerReport for report::OptimizerReport {
    policy: String,
    advises: bool,
    frozen: bool,
    warning: Option<String>,
    learning: Option<LearningReport>,
});

stored!(struct LearningReport for report::LearningReport {
    samples: usize,
    ensembles: BTreeMap<String, EnsembleReport>,
    trees: BTreeMap<String, Vec<String>>,
    headroom: f64,
    cycle_seconds: Option<f64>,
    spills_in_seconds: Option<f64>,
});

stored!(struct EnsembleReport for report::EnsembleReport {
    members: BTreeMap<String, MemberReport>,
    warnings: usize,
    outliers: usize,
});

stored!(struct MemberReport for report::MemberReport {
    rae: f64,
    weight: f64,
});

stored!(struct DecisionReport for report::DecisionReport {
    at_s: f64,
    at_unix_s: f64,
    fate: Fate,
    reason: String,
    to: Shape,
    candidates: Vec<CandidateReport>,
    outcome: Option<OutcomeReport>,
});

stored!(#[serde(rename_all = "kebab-case")] enum Fate for report::Fate {
    CarriedOut,
    Advised,
    Undone,
});

stored!(struct CandidateReport for report::CandidateReport {
    shape: Shape,
    cores: f64,
    memory_bytes: u64,
    cost: f64,
    latency_ms: f64,
    utilisation: f64,
    #[serde(default)]
    capacity: f64,
    feasible: bool,
    objection: Option<String>,
});

stored!(struct OutcomeReport for report::OutcomeReport {
    seconds: f64,
    rows_per_second: f64,
    cores: f64,
    memory_bytes: u64,
    cost: f64,
    latency_ms: Option<f64>,
});

stored!(struct ObjectiveReport for report::ObjectiveReport {
    latency_ms: f64,
    statistic: LatencyStatistic,
    throughput: Option<f64>,
});

stored!(#[serde(rename_all = "lowercase")] enum LatencyStatistic for report::LatencyStatistic {
    Mean,
    P50,
    P99,
});

stored!(struct Vitals for report::Vitals {
    rows_in_per_second: f64,
    rows_out_per_second: f64,
    load: f64,
    backpressure: f64,
    skew: f64,
});

stored!(struct CheckpointReport for report::CheckpointReport {
    number: u64,
    at_unix_s: f64,
    duration_ms: f64,
    bytes: u64,
});

stored!(struct FailureReport for report::FailureReport {
    at_unix_s: f64,
    error: String,
    component: Option<String>,
});

stored!(struct Outline for report::Outline {
    kind: Kind,
    description: Vec<String>,
    inputs: Vec<InputOutline>,
    max_executors: usize,
});

stored!(#[serde(rename_all = "lowercase")] enum Kind for report::Kind {
    Spout,
    Bolt,
    Sink,
});

stored!(struct InputOutline for report::InputOutline {
    from: String,
    grouping: String,
});

stored!(struct UsageReport for report::UsageReport {
    seconds: f64,
    missed_seconds: f64,
    #[serde(default)]
    machine_seconds: f64,
    used: Resources,
    reserved: Resources,
    peak_reserved: Resources,
    used_seconds: Resources,
    reserved_seconds: Resources,
} without needed_machines);

stored!(struct Resources for report::Resources {
    cores: f64,
    memory_bytes: f64,
});
