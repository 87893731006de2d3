import { useReport } from "../api/job";
import type { Form, Report } from "../api/types";
import { CostTab } from "../cost/CostTab";
import { OptimizerTab } from "../optimizer/OptimizerTab";
import { Loaded } from "../parts/Loaded";
import { jobLink, type JobRoute, type Tab, TABS } from "../route";
import { Actions } from "./Actions";
import { EventsTab } from "./EventsTab";
import { OverviewTab } from "./OverviewTab";
import { Verdict } from "./Verdict";

export interface TabProps {
  report: Report;
  route: JobRoute;
  /** Another engine runs the job, and tells nothing of its latency, memory, batches or state. */
  isSteered: boolean;
}

const VIEWS = {
  overview: { title: "Overview", View: OverviewTab },
  optimizer: { title: "Optimizer", View: OptimizerTab },
  cost: { title: "Cost", View: CostTab },
  events: { title: "Events", View: EventsTab },
} satisfies Record<Tab, unknown>;

export function JobPage({ route, form }: { route: JobRoute; form: Form }) {
  const poll = useReport(route.name);
  const { View } = VIEWS[route.tab];
  const isSteered = form === "steer";
  return (
    <Loaded poll={poll}>
      {(report) => (
        <>
          <div class="heading">
            <h1>{report.name}</h1>
            {!isSteered && <Actions report={report} form={form} onDone={poll.refresh} />}
          </div>
          <Verdict report={report} />
          <nav class="tabs" aria-label="Views of the job">
            {TABS.map((tab) => (
              <a
                href={jobLink(route.name, tab, route.options)}
                aria-current={tab === route.tab ? "page" : undefined}
              >
                {VIEWS[tab].title}
              </a>
            ))}
          </nav>
          <View report={report} route={route} isSteered={isSteered} />
        </>
      )}
    </Loaded>
  );
}
