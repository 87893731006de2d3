import type { Component } from "../api/types";
import { bytes, count, eventTime, percent, rate } from "../format";
import { hasEnded, healthOf, signsOf } from "../health";
import { Graph } from "../parts/Graph";
import { Meter, toneOfLoad } from "../parts/Meter";
import { Empty, Panel } from "../parts/Panel";
import { setOptions } from "../route";
import { Executors } from "./Executors";
import type { TabProps } from "./JobPage";
import { stateBytes, watermark } from "./tasks";

const BOX = { width: 196, height: 132 };

export function Topology({ report, route }: TabProps) {
  const chosen = report.components.find(({ id }) => id === route.options.get("component"));
  const { culprit } = healthOf(signsOf(report));
  const choose = (component: Component) =>
    setOptions(route, { component: component === chosen ? "" : component.id });
  return (
    <Panel
      title="Topology"
      tools={<span class="hint">Coloured by load. Choose a component for its executors.</span>}
    >
      {report.components.length === 0 ? (
        <Empty>The job has not been planned yet.</Empty>
      ) : (
        <Graph components={report.components} box={BOX} focus={chosen?.id ?? culprit}>
          {(component) => (
            <button
              class={`box ${component.trouble ? "bad" : hasEnded(report) ? "idle" : toneOfLoad(component.vitals.load)}`}
              aria-pressed={component === chosen}
              onClick={() => choose(component)}
            >
              <Box component={component} isBottleneck={component.id === report.bottleneck} />
            </button>
          )}
        </Graph>
      )}
      {chosen && <Executors component={chosen} report={report} />}
    </Panel>
  );
}

function Box({ component, isBottleneck }: { component: Component; isBottleneck: boolean }) {
  const { id, executors, executors_pinned, outline, vitals, trouble, backlog_rows } = component;
  const isSpout = outline.kind === "spout";
  const [rowsIn, rowsOut] = [rate(vitals.rows_in_per_second), rate(vitals.rows_out_per_second)];
  const facts = [
    ["Rows", outline.kind === "bolt" ? `${rowsIn} → ${rowsOut}` : rowsIn],
    ["Backpressure", percent(vitals.backpressure)],
    isSpout
      ? ["Backlog", backlog_rows === null ? "–" : count(backlog_rows)]
      : ["State, skew", `${bytes(stateBytes(component))}, ${vitals.skew.toFixed(1)}×`],
    ["Watermark", eventTime(watermark(component)).slice(-14)],
  ];
  return (
    <>
      {(trouble !== null || isBottleneck) && (
        <span class="flag">{trouble === null ? "Bottleneck" : "In trouble"}</span>
      )}
      <span class="line">
        <strong title={id}>{id}</strong>
        <span>
          {executors_pinned && "pinned "}× {executors}
        </span>
      </span>
      <Meter share={vitals.load} />
      {facts.map(([name, value]) => (
        <span class="line">
          <span class="hint">{name}</span> {value}
        </span>
      ))}
    </>
  );
}
