import { useMemo } from "preact/hooks";
import { type SeriesByJob, useClusterHistory } from "../api/history";
import { hours, percent, seconds } from "../format";
import { Loaded } from "../parts/Loaded";
import { Empty, Panel } from "../parts/Panel";
import { periodOf, PeriodSwitch } from "../parts/Period";
import { Table } from "../parts/Table";
import { jobLink, type Route } from "../route";
import { accountOf, machineSteps, objectiveHeld } from "./account";
import { Comparison } from "./Comparison";
import { ExportButton } from "./ExportButton";
import { MachineUse } from "./MachineUse";

const USUAL_SECONDS = 3600;

export function ClusterCostPage({ route }: { route: Route }) {
  const period = periodOf(route, USUAL_SECONDS);
  const history = useClusterHistory(period);
  return (
    <div class="stack">
      <div class="heading">
        <h1>Cluster cost</h1>
        <PeriodSwitch chosen={period} />
      </div>
      <Loaded poll={history}>{(jobs) => <ClusterCost jobs={jobs} route={route} />}</Loaded>
    </div>
  );
}

function ClusterCost({ jobs, route }: { jobs: SeriesByJob; route: Route }) {
  const steps = useMemo(() => machineSteps(jobs), [jobs]);
  if (steps.points.length === 0) return <Empty>No job has been measured yet.</Empty>;
  return (
    <>
      <Comparison steps={steps} unit="machine">
        A machine counts while it has a worker of any job, so an idle one does not. The fixed size is an
        estimate of the fewest machines that would have held every objective at the highest joint load. Jobs
        that have been forgotten are left out.
      </Comparison>
      <ByJob jobs={jobs} route={route} />
      <MachineUse steps={steps} />
    </>
  );
}

function ByJob({ jobs, route }: { jobs: SeriesByJob; route: Route }) {
  const rows = useMemo(
    () =>
      Object.entries(jobs)
        .filter(([, series]) => series.points.length > 0)
        .map(([name, series]) => ({ name, ...accountOf(machineSteps({ [name]: series }).points) })),
    [jobs],
  );
  const exported = () =>
    rows.map((row) => ({
      job: row.name,
      seconds: row.seconds,
      objective_missed_seconds: row.missedSeconds,
      machine_hours_held: row.heldHours,
      machine_hours_fixed: row.fixedHours,
      core_hours_used: row.coreHours,
      gb_hours_used: row.gigabyteHours,
    }));
  return (
    <Panel title="By job" tools={<ExportButton file="cost-by-job.csv" rows={exported} />}>
      <Table
        label="By job"
        rows={rows}
        keyOf={(row) => row.name}
        columns={[
          {
            title: "Job",
            kind: "name",
            cell: ({ name }) => <a href={jobLink(name, "cost", route.options)}>{name}</a>,
          },
          { title: "Measured", kind: "number", cell: (row) => seconds(row.seconds) },
          { title: "Machine-hours held", kind: "number", cell: (row) => hours(row.heldHours) },
          { title: "At a fixed size", kind: "number", cell: (row) => hours(row.fixedHours) },
          { title: "Core-hours used", kind: "number", cell: (row) => hours(row.coreHours) },
          { title: "GB-hours used", kind: "number", cell: (row) => hours(row.gigabyteHours) },
          { title: "Objective held", kind: "number", cell: (row) => percent(objectiveHeld(row)) },
        ]}
      />
      <p class="hint">
        A machine that jobs share counts for each of them, so these hours may exceed the cluster's.
      </p>
    </Panel>
  );
}
