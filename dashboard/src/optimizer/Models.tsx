import type { Learning } from "../api/types";
import { NOTHING, percent, plural } from "../format";
import { Meter } from "../parts/Meter";
import { Empty, Panel } from "../parts/Panel";
import { Table } from "../parts/Table";

const SCREEN =
  "A sample that was predicted badly is a warning if its neighbours were too, and otherwise an outlier.";

const TARGETS: Partial<Record<string, string>> = { cpu: "CPU", wait: "waiting" };

/** Until they have predicted anything, all have the error of the mean. */
const isTrained = (members: Record<string, { rae: number | null }>) =>
  Object.values(members).some(({ rae }) => rae !== 1);

export function Models({ learning: { ensembles, trees } }: { learning: Learning }) {
  return (
    <div class="halves">
      {Object.entries(ensembles).map(([target, { members, warnings, outliers }]) => (
        <Panel
          title={`Models of ${TARGETS[target] ?? target}`}
          tools={
            <span class="hint" title={SCREEN}>
              {isTrained(members)
                ? `${plural(warnings, "warning")}, ${plural(outliers, "outlier")}`
                : "Not trained yet"}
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
                cell: ([, { rae }]) => (rae !== null && isTrained(members) ? percent(rae) : NOTHING),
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
