import { bytes, count, eventTime, percent, rate } from "../format";
import { Meter } from "../parts/Meter";
import { Badge, Panel } from "../parts/Panel";
import { Table } from "../parts/Table";
import type { VerdictLook } from "../health";
import { flagOf } from "./flag";
import type { TabProps } from "./JobPage";
import { skew, stateBytes, watermark } from "./tasks";

/** The graph's figures as a table, for comparing many components. */
export function Components({ report }: Pick<TabProps, "report">) {
  if (report.components.length === 0) return null;
  return (
    <Panel title="Components">
      <Table
        label="Components"
        rows={report.components}
        columns={[
          {
            title: "Component",
            cell: (component) => (
              <>
                {component.id} <ComponentBadge flag={flagOf(component, report)} />
              </>
            ),
          },
          {
            title: "Executors",
            kind: "number",
            cell: ({ fused, executors }) => (fused ? "fused" : executors),
          },
          { title: "Load", cell: ({ vitals }) => <Meter share={vitals.load} /> },
          { title: "Rows in", kind: "number", cell: ({ vitals }) => rate(vitals.rows_in_per_second) },
          { title: "Rows out", kind: "number", cell: ({ vitals }) => rate(vitals.rows_out_per_second) },
          { title: "Backpressure", kind: "number", cell: ({ vitals }) => percent(vitals.backpressure) },
          { title: "Skew", kind: "number", cell: skew },
          {
            title: "Backlog",
            kind: "number",
            cell: ({ backlog_rows }) => (backlog_rows === null ? "–" : count(backlog_rows)),
          },
          { title: "State", kind: "number", cell: (component) => bytes(stateBytes(component)) },
          { title: "Watermark", kind: "number", cell: (component) => eventTime(watermark(component)) },
        ]}
      />
    </Panel>
  );
}

function ComponentBadge({ flag }: { flag?: VerdictLook }) {
  return flag ? <Badge tone={flag.tone}>{flag.label}</Badge> : null;
}
