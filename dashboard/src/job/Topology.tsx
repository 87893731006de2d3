import type { Component } from "../api/types";
import { bytes, count, eventTime, percent, rate } from "../format";
import { lookOf, type VerdictLook } from "../health";
import { Graph } from "../parts/Graph";
import { Meter } from "../parts/Meter";
import { Empty, Panel } from "../parts/Panel";
import { setOption } from "../route";
import { Executors } from "./Executors";
import { flagOf } from "./flag";
import type { TabProps } from "./JobPage";
import { skew, stateBytes, watermark } from "./tasks";

const BOX = { width: 196, height: 132 };
/** Of more components than this, each shows only its size and load. The table below has the rest. */
const MANY = 12;
const SMALL_BOX = { width: 168, height: 52 };

export function Topology({ report, route }: Pick<TabProps, "report" | "route">) {
  const chosen = report.components.find(({ id }) => id === route.options.get("component"));
  const isBrief = report.components.length > MANY;
  const usualTone = lookOf(report).tone === "good" ? "good" : "idle";
  const choose = (component: Component) => setOption("component", component === chosen ? "" : component.id);
  return (
    <Panel
      title="Topology"
      tools={<span class="hint">Each bar is a load. Choose a component for its executors.</span>}
    >
      {report.components.length === 0 ? (
        <Empty>The job has not been planned yet.</Empty>
      ) : (
        <Graph
          components={report.components}
          box={isBrief ? SMALL_BOX : BOX}
          focus={chosen?.id ?? report.health.component ?? report.bottleneck}
        >
          {(component) => (
            <button
              class={`box ${flagOf(component, report)?.tone ?? usualTone}`}
              aria-pressed={component === chosen}
              onClick={() => choose(component)}
            >
              <Box component={component} flag={flagOf(component, report)} isBrief={isBrief} />
            </button>
          )}
        </Graph>
      )}
      {chosen && <Executors component={chosen} report={report} />}
    </Panel>
  );
}

interface BoxProps {
  component: Component;
  flag?: VerdictLook;
  isBrief: boolean;
}

function Box({ component, flag, isBrief }: BoxProps) {
  const { id, executors, executors_pinned, outline, vitals, backlog_rows } = component;
  const isSpout = outline.kind === "spout";
  const [rowsIn, rowsOut] = [rate(vitals.rows_in_per_second), rate(vitals.rows_out_per_second)];
  const facts = [
    ["Rows", outline.kind === "bolt" ? `${rowsIn} → ${rowsOut}` : rowsIn],
    ["Backpressure", percent(vitals.backpressure)],
    isSpout
      ? ["Backlog", backlog_rows === null ? "–" : count(backlog_rows)]
      : ["State, skew", `${bytes(stateBytes(component))}, ${skew(component)}`],
    ["Watermark", eventTime(watermark(component)).slice(-14)],
  ];
  return (
    <>
      {flag && <span class="flag">{flag.label}</span>}
      <span class="line">
        <strong title={id}>{id}</strong>
        <span>
          {executors_pinned && "pinned "}× {executors}
        </span>
      </span>
      <Meter share={vitals.load} />
      {!isBrief &&
        facts.map(([name, value]) => (
          <span class="line">
            <span class="hint">{name}</span> {value}
          </span>
        ))}
    </>
  );
}
