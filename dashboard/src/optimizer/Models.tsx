import type { Learning } from "../api/types";
import { percent, plural } from "../format";
import { Meter } from "../parts/Meter";
import { Empty, Panel } from "../parts/Panel";
import { Table } from "../parts/Table";

const SCREEN =
  "A sample that was predicted badly is a warning if its neighbours were too, and otherwise an outlier.";

const TARGETS: Partial<Record<string, string>> = { cpu: "CPU", wait: "waiting" };

export function Models({ learning: { ensembles, trees } }: { learning: Learning }) {
  return (
    <div class="halves">
      {Object.entries(ensembles).map(([target, { members, warnings, outliers }]) => (
        <Panel
          title={`Models of ${TARGETS[target] ?? target}`}
          tools={
            <span class="hint" title={SCREEN}>
              {plural(warnings, "warning")}, {plural(outliers, "outlier")}
            </span>
          }
        >
          <Table
            label={`Models of ${target}`}
            rows={Object.entries(members)}
            columns={[
              { title: "Model", cell: ([name]) => name },
              {
                title: "Relative error",
                kind: "number",
                cell: ([, { rae }]) => (rae === null ? "–" : percent(rae)),
              },
              { title: "Weight", cell: ([, { weight }]) => <Meter share={weight} tone="idle" /> },
            ]}
          />
        </Panel>
      ))}
      {["latency", "throughput"].map((goal) => (
        <Panel title={`J48 tree: will the ${goal} hold?`}>
          {trees[goal]?.length ? (
            <pre class="tree">{trees[goal].join("\n")}</pre>
          ) : (
            <Empty>No tree has been fitted.</Empty>
          )}
        </Panel>
      ))}
    </div>
  );
}
