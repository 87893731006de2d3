/** The fields of the REST API's bodies that the page reads. `/api/v1/openapi.json` describes them all. */

export type JobState = "running" | "recovering" | "finished" | "stopped" | "failed";
export type Form = "run" | "serve" | "cluster" | "steer";
export type Statistic = "p99" | "p50" | "mean";
export type Settings = Record<string, string>;

/** Whether it takes jobs and keeps their scripts. */
export const isServer = (form?: Form) => form === "serve" || form === "cluster";

export interface Health {
  verdict: "ok" | "degraded" | "stalled" | "failed";
  component: string | null;
  cause: string | null;
}

export interface Resources {
  cores: number;
  memory_bytes: number;
}

export interface Objective {
  latency_ms: number;
  statistic: Statistic;
  throughput: number | null;
}

export interface Worker {
  id: string;
  supervisor: string;
  rss_bytes: number;
  used_cores: number;
}

export interface Overview {
  version: string;
  form: Form;
  leader: string | null;
  supervisors: Supervisor[];
  supervisors_needed: number;
  scaling: Scaling | null;
  jobs: JobSummary[];
}

export interface Scaling {
  stateful_set: string;
  replicas: number | null;
  min_replicas: number;
  max_replicas: number;
  start_seconds: number;
  trouble: string | null;
}

export interface Supervisor {
  name: string;
  drained: boolean;
  status: "active" | "drained" | "retiring" | "leaving" | "incompatible";
  slots: number;
  workers: number;
  cores: number;
  used_cores: number;
  memory_bytes: number;
  used_memory_bytes: number;
  utilisation: number;
}

interface Job {
  name: string;
  id: string;
  etag: string;
  state: JobState;
  health: Health;
  objective: Objective;
  objective_met: boolean;
  objective_held: number;
  bottleneck: string | null;
  workers: Worker[];
}

export interface JobSummary extends Job {
  rows_in_per_second: number;
  last_latency_ms: number | null;
  used: Resources;
  executors: number;
}

export interface Report extends Job {
  rows_in: number;
  rows_out: number;
  late_rows: number;
  bad_rows: number;
  backlog_rows: number;
  catch_up_seconds: number | null;
  recent_latency_ms: Record<Statistic, number>;
  watermark_held_by: string | null;
  restarts: number;
  savepoint: string | null;
  shape: Shape;
  pinned_workers: number | null;
  usage: Usage;
  components: Component[];
  reconfigurations: Reconfiguration[];
  reconfiguration_count: number;
  decisions: Decision[];
  optimizer: Optimizer;
  accuracy: Accuracy[];
  checkpoints: { number: number; at_unix_s: number; duration_ms: number; bytes: number }[];
  failures: { at_unix_s: number; error: string; component: string | null }[];
}

export interface Usage {
  seconds: number;
  missed_seconds: number;
  machine_seconds: number;
  used: Resources;
  used_seconds: Resources;
}

export interface PlannedComponent {
  id: string;
  executors: number;
  fused: boolean;
  outline: {
    kind: "spout" | "bolt" | "sink";
    description: string[];
    inputs: { from: string; grouping: string }[];
    max_executors: number;
  };
}

export interface Component extends PlannedComponent {
  executors_pinned: boolean;
  trouble: string | null;
  backlog_rows: number | null;
  vitals: {
    rows_in_per_second: number;
    rows_out_per_second: number;
    load: number;
    backpressure: number;
    skew: number;
  };
  tasks: Task[];
}

export interface Task {
  worker: string | null;
  rows_in_per_second: number;
  busy: number;
  backpressured: number;
  queued_rows: number;
  state_keys: number;
  state_bytes: number;
  watermark_unix_s: number | null;
}

export interface Shape {
  workers: number;
  executors: Record<string, number>;
  fused: string[];
  batch_rows: number;
  linger_ms: number;
  queue_ms: number;
}

export interface Reconfiguration {
  at_unix_s: number;
  reason: string;
  moved_key_groups: number;
  moved_bytes: number;
  pause_ms: number;
}

export interface Decision {
  at_unix_s: number;
  fate: "carried-out" | "advised" | "undone";
  reason: string;
  candidates: Candidate[];
  outcome:
    | (Resources & { seconds: number; rows_per_second: number; cost: number; latency_ms: number | null })
    | null;
}

export interface Candidate extends Resources {
  shape: Shape;
  cost: number;
  latency_ms: number;
  utilisation: number;
  capacity: number;
  feasible: boolean;
  objection: string | null;
}

export interface Optimizer {
  policy: string;
  advises: boolean;
  frozen: boolean;
  warning: string | null;
  learning: Learning | null;
}

export interface Learning {
  samples: number;
  ensembles: Record<string, Ensemble>;
  trees: Record<string, string[]>;
  headroom: number;
  cycle_seconds: number | null;
  spills_in_seconds: number | null;
}

export interface Ensemble {
  members: Record<string, { rae: number | null; weight: number }>;
  warnings: number;
  outliers: number;
}

export interface Accuracy {
  component: string;
  name: string;
  value: number;
  most_accurate: number;
  least_accurate: number;
  exhausted: boolean;
}

export interface Series {
  job: string;
  step_seconds: number;
  points: Point[];
}

export interface Point {
  at_unix_s: number;
  seconds: number;
  missed_seconds: number;
  due_per_second: number;
  rows_per_second: number;
  backlog_rows: number;
  latency_ms: number | null;
  objective_ms: number;
  executors: number;
  used: Resources;
  reserved: Resources;
  machines: Record<string, Resources>;
  machine_seconds: number;
  needed_machines: number;
}

export interface Logs {
  job: string;
  lines: string[];
  next: number;
}

export interface Answer extends Report {
  warnings: string[];
}

export interface Script {
  text: string;
  file?: string | null;
  settings?: Settings;
}

export interface ScriptVersion {
  text: string | null;
  file: string | null;
  settings: Settings;
}

export interface JobScript extends ScriptVersion {
  etag: string;
  earlier: ScriptVersion | null;
}

export interface StateChanges {
  kept: string[];
  new: string[];
  dropped: string[];
  details: string[];
  losses: string[];
}

export interface Fault {
  message: string;
  at: [line: number, column: number] | null;
}

export interface Explanation {
  faults: Fault[];
  warnings: string[];
  components: PlannedComponent[];
  prediction: { rate: number; basis: string; candidates: Candidate[] } | null;
}

export interface PreviewTable {
  name: string;
  columns: string[];
  rows: (string | null)[][];
}

export interface Preview {
  tables: PreviewTable[];
  complete: boolean;
  error: string | null;
}
