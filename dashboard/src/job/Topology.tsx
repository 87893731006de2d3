import type { Component } from "../api/types";
import { bytes, count, eventTime, percent, rate } from "../format";
import { hasEnded, healthOf, signsOf } from "../health";
import { Graph } from "../parts/Graph";
import { Meter, toneOfLoad } from "../parts/Meter";
import { Empty, Panel } from "../parts/Panel";
import { setOptions } from "../route";
import { Executors } from "./Executors";
import type { TabProps } from "./JobPage";
import { skew, stateBytes, watermark } from "./tasks";

const BOX = { width: 196, height: 132 };
/** Of more components than this, each shows only its size and load. The table below has the rest. */
const MANY = 12;
const SMALL_BOX = { width: 168, height: 52 };

export function Topology({ report, route }: Omit<TabProps, "isSteered">) {
  const chosen = report.components.find(({ id }) => id === route.options.get("component"));
  const { culprit, tone } = healthOf(signsOf(report));
  const isBrief = report.components.length > MANY;
  const toneOf = ({ id, trouble, vitals }: Component) => {
    if (hasEnded(report)) return "idle";
    return trouble !== null || (id === culprit && tone === "bad") ? "bad" : toneOfLoad(vitals.load);
  };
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
        <Graph components={report.components} box={isBrief ? SMALL_BOX : BOX} focus={chosen?.id ?? culprit}>
          {(component) => (
            <button
              class={`box ${toneOf(component)}`}
              aria-pressed={component === chosen}
              onClick={() => choose(component)}
            >
              <Box
                component={component}
                isBottleneck={component.id === report.bottleneck}
                isBrief={isBrief}
              />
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
  isBottleneck: boolean;
  isBrief: boolean;
}

function Box({ component, isBottleneck, isBrief }: BoxProps) {
  const { id, executors, executors_pinned, outline, vitals, trouble, backlog_rows } = component;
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
      {!isBrief &&
        facts.map(([name, value]) => (
          <span class="line">
            <span class="hint">{name}</span> {value}
          </span>
        ))}
    </>
  );
}
