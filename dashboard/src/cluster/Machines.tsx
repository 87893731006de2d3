import type { JobSummary, Supervisor } from "../api/types";
import { bytes, cores } from "../format";
import { Meter } from "../parts/Meter";
import { Badge, Empty, Panel } from "../parts/Panel";
import { type Column, Table } from "../parts/Table";
import { jobLink } from "../route";

const STATUSES = {
  drained: "Drained",
  retiring: "Retiring",
  leaving: "Leaving",
  incompatible: "Of another release",
};

const COLUMNS: Column<Supervisor>[] = [
  {
    title: "Supervisor",
    cell: ({ name, status }) => (
      <>
        {name} {status !== "active" && <Badge tone="idle">{STATUSES[status]}</Badge>}
      </>
    ),
  },
  {
    title: "CPU",
    cell: (it) => (
      <Meter share={it.used_cores / it.cores} text={`${cores(it.used_cores)} of ${it.cores} cores`} />
    ),
  },
  {
    title: "Memory",
    cell: (it) => (
      <Meter
        share={it.used_memory_bytes / it.memory_bytes}
        text={`${bytes(it.used_memory_bytes)} of ${bytes(it.memory_bytes)}`}
      />
    ),
  },
  { title: "U(n)", cell: (it) => <Meter share={it.utilisation} text={it.utilisation.toFixed(3)} /> },
  { title: "Workers", kind: "number", cell: (it) => `${it.workers} of ${it.slots}` },
];

export function Machines({ supervisors }: { supervisors: Supervisor[] }) {
  return (
    <Panel title="Machines" tools={<span class="hint">U(n) = ½ CPU + ½ memory, as used by workers</span>}>
      {supervisors.length > 0 ? (
        <Table label="Machines" rows={supervisors} columns={COLUMNS} />
      ) : (
        <Empty>
          No supervisor has joined, so no job can run. Start one with <code>isobar supervisor</code>.
        </Empty>
      )}
    </Panel>
  );
}

export function Workers({ jobs }: { jobs: JobSummary[] }) {
  const workers = jobs
    .flatMap(({ name, workers }) => workers.map((worker) => ({ ...worker, job: name })))
    .sort((a, b) => a.supervisor.localeCompare(b.supervisor));
  if (workers.length === 0) return null;
  return (
    <Panel title="Workers">
      <Table
        label="Workers"
        rows={workers}
        columns={[
          { title: "Supervisor", cell: (it) => it.supervisor },
          { title: "Job", kind: "name", cell: ({ job }) => <a href={jobLink(job)}>{job}</a> },
          { title: "Worker", cell: (it) => it.id },
          { title: "Cores", kind: "number", cell: (it) => cores(it.used_cores) },
          { title: "Memory", kind: "number", cell: (it) => bytes(it.rss_bytes) },
        ]}
      />
    </Panel>
  );
}
