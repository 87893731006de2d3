import { useState } from "preact/hooks";
import type { JobSummary } from "../api/types";
import { bytes, cores, milliseconds, percent, rate, sentence } from "../format";
import { hasEnded, lookOf, type VerdictLook, WORST_FIRST } from "../health";
import { Badge, Empty, Panel } from "../parts/Panel";
import { type Column, Table } from "../parts/Table";
import { jobLink } from "../route";

type Row = JobSummary & VerdictLook;

function whileLive(title: string, cell: (job: Row) => string): Column<Row> {
  return { title, kind: "number", cell: (job) => (hasEnded(job) ? "" : cell(job)) };
}

const COLUMNS: Column<Row>[] = [
  { title: "Job", kind: "name", cell: ({ name }) => <a href={jobLink(name)}>{name}</a> },
  {
    title: "Health",
    kind: "prose",
    cell: ({ tone, label, health: { cause } }) => (
      <span class="clamped" title={cause ?? undefined}>
        <Badge tone={tone}>{label}</Badge> {cause !== null && sentence(cause)}
      </span>
    ),
  },
  whileLive("Rows in", (job) => rate(job.rows_in_per_second)),
  whileLive("Latency", (job) => milliseconds(job.last_latency_ms)),
  whileLive("Objective", ({ objective }) =>
    objective.latency_ms > 0 ? `${objective.statistic} ${milliseconds(objective.latency_ms)}` : "–",
  ),
  whileLive("Objective held", (job) => percent(job.objective_held)),
  whileLive("Cores", (job) => cores(job.used.cores)),
  whileLive("Memory", (job) => bytes(job.used.memory_bytes)),
  whileLive("Executors", (job) => String(job.executors)),
];

const STEERED_COLUMNS = COLUMNS.filter(({ title }) => !["Latency", "Objective", "Memory"].includes(title));

/** Those that need someone come first. */
export function Jobs({ jobs, areSteered = false }: { jobs: JobSummary[]; areSteered?: boolean }) {
  const [filter, setFilter] = useState("");
  const rows = jobs
    .filter((job) => job.name.toLowerCase().includes(filter.trim().toLowerCase()))
    .map((job) => ({ ...job, ...lookOf(job) }))
    .sort((a, b) => WORST_FIRST.indexOf(a.tone) - WORST_FIRST.indexOf(b.tone));
  const search = (
    <input
      type="search"
      aria-label="Filter by name"
      placeholder="Filter by name"
      onInput={(event) => setFilter(event.currentTarget.value)}
    />
  );
  return (
    <Panel title="Jobs" tools={jobs.length > 0 && search}>
      {rows.length > 0 ? (
        <Table
          label="Jobs"
          rows={rows}
          columns={areSteered ? STEERED_COLUMNS : COLUMNS}
          keyOf={(job) => job.name}
        />
      ) : jobs.length > 0 ? (
        <Empty>No job has that in its name.</Empty>
      ) : areSteered ? (
        <Empty>No job has been measured yet.</Empty>
      ) : (
        <Empty>
          There are no jobs yet. <a href="#/query">Write a query</a>, or run <code>isobar submit FILE</code>.
        </Empty>
      )}
    </Panel>
  );
}
