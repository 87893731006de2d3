import { useMemo } from "preact/hooks";
import type { Resources } from "../api/types";
import { bytes, cores, GIGABYTE } from "../format";
import { Panel } from "../parts/Panel";
import { type Strip, Timeline } from "../parts/Timeline";
import { type Step, type Steps, sum } from "./account";

/** The jobs that use most of a machine have one each, and the rest are drawn as one. */
const COLOURS = ["blue", "teal", "violet", "orange", "pink"];
/** To rank jobs by both, a core weighs as much as the memory that usually comes with one. */
const BYTES_PER_CORE = 4 * GIGABYTE;

/** Each machine's CPU and memory over time, by job. */
export function MachineUse({ steps }: { steps: Steps }) {
  const machines = useMemo(() => jobsByMachine(steps.points), [steps]);
  if (machines.length === 0) return null;
  return (
    <div class="halves">
      {machines.map(({ machine, jobs }) => (
        <Machine key={machine} machine={machine} jobs={jobs} steps={steps} />
      ))}
    </div>
  );
}

function Machine({ machine, jobs, steps }: { machine: string; jobs: string[]; steps: Steps }) {
  const hasOthers = jobs.length > COLOURS.length;
  const names = JSON.stringify(jobs.slice(0, COLOURS.length).sort());
  const strips = useMemo(() => {
    const lines = (resource: keyof Resources) =>
      linesOf(machine, resource, JSON.parse(names) as string[], hasOthers);
    return [
      { title: "CPU, in cores", format: cores, isStacked: true, lines: lines("cores") },
      { title: "Memory", format: bytes, unit: "bytes", isStacked: true, lines: lines("memory_bytes") },
    ] satisfies Strip<Step>[];
  }, [machine, names, hasOthers]);
  return (
    <Panel title={`Machine ${machine}`}>
      <Timeline series={steps} strips={strips} />
    </Panel>
  );
}

function linesOf(
  machine: string,
  resource: keyof Resources,
  named: string[],
  hasOthers: boolean,
): Strip<Step>["lines"] {
  const line = (label: string, colour: string, includes: (job: string) => boolean) => {
    const value = ({ points, seconds }: Step) =>
      sum(points, ([job, point]) =>
        includes(job) ? ((point.machines[machine]?.[resource] ?? 0) * point.seconds) / seconds : 0,
      );
    return { label, colour, shape: "area" as const, value };
  };
  return [
    ...named.map((name, at) => line(name, COLOURS[at] ?? "muted", (job) => job === name)),
    ...(hasOthers ? [line("other jobs", "muted", (job) => !named.includes(job))] : []),
  ];
}

/** The job that has used most comes first. */
function jobsByMachine(steps: Step[]): { machine: string; jobs: string[] }[] {
  const totals = new Map<string, Map<string, number>>();
  for (const [job, point] of steps.flatMap((step) => [...step.points])) {
    for (const [machine, used] of Object.entries(point.machines)) {
      const jobs = totals.get(machine) ?? new Map<string, number>();
      const weight = (used.cores + used.memory_bytes / BYTES_PER_CORE) * point.seconds;
      totals.set(machine, jobs.set(job, (jobs.get(job) ?? 0) + weight));
    }
  }
  return [...totals]
    .map(([machine, jobs]) => ({ machine, jobs: [...jobs].sort((a, b) => b[1] - a[1]).map(([job]) => job) }))
    .sort((a, b) => a.machine.localeCompare(b.machine, "en", { numeric: true }));
}
