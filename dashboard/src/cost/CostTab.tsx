import { useMemo } from "preact/hooks";
import { useHistory } from "../api/history";
import type { Series } from "../api/types";
import type { TabProps } from "../job/JobPage";
import { Loaded } from "../parts/Loaded";
import { Empty } from "../parts/Panel";
import { periodOf, PeriodSwitch } from "../parts/Period";
import { machineSteps, slotSteps } from "./account";
import { Comparison } from "./Comparison";
import { MachineUse } from "./MachineUse";

export function CostTab({ report, route, isSteered }: TabProps) {
  const period = periodOf(route);
  const history = useHistory(route.name, period);
  return (
    <>
      <PeriodSwitch chosen={period} />
      <Loaded poll={history} quiet>
        {(series) => <JobCost {...{ report, series, isSteered }} />}
      </Loaded>
    </>
  );
}

function JobCost({ report, series, isSteered }: Pick<TabProps, "report" | "isSteered"> & { series: Series }) {
  const { name, reconfigurations } = report;
  const steps = useMemo(
    () => (isSteered ? slotSteps : machineSteps)({ [name]: series }),
    [name, series, isSteered],
  );
  if (steps.points.length === 0) return <Empty>The job has not been measured yet.</Empty>;
  return (
    <>
      <Comparison job={name} steps={steps} unit={isSteered ? "slot" : "machine"} marks={reconfigurations}>
        {isSteered
          ? "The fixed size is the most slots that the job had in that time."
          : "A machine counts in full while it has a worker of this job, even if other jobs share it. The fixed " +
            "size is an estimate of the fewest machines that would have held the objective at the highest load."}
      </Comparison>
      <MachineUse steps={steps} />
    </>
  );
}
