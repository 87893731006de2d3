import { STATUS } from "../api/client";
import { useReport } from "../api/job";
import { type Form, isServer, type Report } from "../api/types";
import { CostTab } from "../cost/CostTab";
import { OptimizerTab } from "../optimizer/OptimizerTab";
import { Loaded } from "../parts/Loaded";
import { Empty } from "../parts/Panel";
import { jobLink, type JobRoute, type Tab, TABS } from "../route";
import { ScriptTab } from "../script/ScriptTab";
import { Actions } from "./Actions";
import { EventsTab } from "./EventsTab";
import { OverviewTab } from "./OverviewTab";
import { Verdict } from "./Verdict";

export interface TabProps {
  report: Report;
  route: JobRoute;
  /** Another engine runs the job, and tells nothing of its latency, memory, batches or state. */
  isSteered: boolean;
  /** Takes the report that an action has answered with. */
  onChanged: (report: Report) => void;
}

const VIEWS = {
  overview: { title: "Overview", View: OverviewTab },
  script: { title: "Script", View: ScriptTab },
  optimizer: { title: "Optimizer", View: OptimizerTab },
  cost: { title: "Cost", View: CostTab },
  events: { title: "Events", View: EventsTab },
} satisfies Record<Tab, unknown>;

export function JobPage({ route, form }: { route: JobRoute; form: Form }) {
  const poll = useReport(route.name);
  const isSteered = form === "steer";
  const tabs = TABS.filter((tab) => tab !== "script" || isServer(form));
  const shown = tabs.includes(route.tab) ? route.tab : "overview";
  const { View } = VIEWS[shown];
  if (poll.problem?.status === STATUS.unknown) {
    return (
      <Empty>
        There is no job of this name. <a href="#/">Show those that there are.</a>
      </Empty>
    );
  }
  return (
    <Loaded poll={poll}>
      {(report) => (
        <>
          <div class="heading">
            <h1>{report.name}</h1>
            {!isSteered && <Actions report={report} form={form} onChanged={poll.show} />}
          </div>
          <Verdict report={report} />
          <nav class="tabs" aria-label="Views of the job">
            {tabs.map((tab) => (
              <a
                href={jobLink(route.name, tab, route.options)}
                aria-current={tab === shown ? "page" : undefined}
              >
                {VIEWS[tab].title}
              </a>
            ))}
          </nav>
          <View key={report.id} report={report} route={route} isSteered={isSteered} onChanged={poll.show} />
        </>
      )}
    </Loaded>
  );
}
