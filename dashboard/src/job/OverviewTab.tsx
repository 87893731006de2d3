import { useHistory } from "../api/history";
import type { Point } from "../api/types";
import { bytes, cores, count, exact, milliseconds, NOTHING, percent, plural, rate } from "../format";
import { lookOf } from "../health";
import { Loaded } from "../parts/Loaded";
import { Panel, Tile, Tiles } from "../parts/Panel";
import { periodOf, PeriodSwitch } from "../parts/Period";
import { type Strip, Timeline } from "../parts/Timeline";
import { Components } from "./Components";
import type { TabProps } from "./JobPage";
import { Topology } from "./Topology";

const STRIPS: Strip<Point>[] = [
  {
    title: "Rows in",
    format: rate,
    lines: [
      { label: "read", colour: "blue", shape: "area", value: (it) => it.rows_per_second },
      { label: "due", colour: "muted", shape: "line", value: (it) => it.due_per_second },
    ],
  },
  {
    title: "Latency",
    format: milliseconds,
    lines: [
      { label: "worst", colour: "blue", shape: "line", value: (it) => it.latency_ms },
      { label: "objective", colour: "bad", shape: "limit", value: (it) => it.objective_ms },
    ],
  },
  {
    title: "Objective missed",
    format: percent,
    lines: [
      {
        label: "of the time, outages included",
        colour: "bad",
        shape: "area",
        value: (it) => Math.min(1, it.missed_seconds / it.seconds),
      },
    ],
  },
  {
    title: "CPU",
    format: cores,
    lines: [{ label: "cores used", colour: "teal", shape: "area", value: (it) => it.used.cores }],
  },
  {
    title: "Memory",
    format: bytes,
    unit: "bytes",
    lines: [{ label: "used", colour: "teal", shape: "area", value: (it) => it.used.memory_bytes }],
  },
  {
    title: "Executors",
    format: count,
    unit: "count",
    lines: [{ label: "running", colour: "teal", shape: "steps", value: (it) => it.executors }],
  },
];

const STEERED_STRIPS = STRIPS.filter(({ title }) => !["Latency", "Memory"].includes(title));

export function OverviewTab({ report, route, isSteered }: TabProps) {
  const strips = isSteered ? STEERED_STRIPS : STRIPS;
  const period = periodOf(route);
  const history = useHistory(route.name, period);
  return (
    <>
      <Figures report={report} isSteered={isSteered} />
      <Topology report={report} route={route} />
      <Panel title="History" tools={<PeriodSwitch chosen={period} />}>
        <Loaded poll={history} quiet>
          {(series) => <Timeline series={series} strips={strips} marks={report.reconfigurations} />}
        </Loaded>
      </Panel>
      <Components report={report} />
    </>
  );
}

function Figures({ report, isSteered }: Pick<TabProps, "report" | "isSteered">) {
  const { objective, usage, components, late_rows, bad_rows, recent_latency_ms } = report;
  const spouts = components.filter(({ outline }) => outline.kind === "spout");
  const executors = components.reduce((sum, { fused, executors }) => sum + (fused ? 0 : executors), 0);
  const isLive = report.state === "running";
  const latency = isLive && recent_latency_ms.p99 > 0 ? recent_latency_ms[objective.statistic] : null;
  const isLate = latency !== null && latency > objective.latency_ms;
  return (
    <Tiles>
      <Tile label="Rows in" note={`${count(report.rows_in)} read, ${count(report.rows_out)} written`}>
        {isLive ? rate(spouts.reduce((sum, { vitals }) => sum + vitals.rows_in_per_second, 0)) : NOTHING}
      </Tile>
      {!isSteered && (
        <Tile
          label={`Latency, ${objective.statistic}`}
          note={`objective ${milliseconds(objective.latency_ms)}, held ${percent(report.objective_held)}`}
          tone={isLate && report.health.verdict !== "ok" ? lookOf(report).tone : undefined}
        >
          {milliseconds(latency)}
        </Tile>
      )}
      <Tile label="CPU" note="cores in use">
        {isLive ? cores(usage.used.cores) : NOTHING}
      </Tile>
      {!isSteered && (
        <Tile label="Memory" note={`in ${plural(report.workers.length, "worker")}`}>
          {isLive ? bytes(usage.used.memory_bytes) : NOTHING}
        </Tile>
      )}
      <Tile label="Executors" note={`after ${plural(report.reconfiguration_count, "reconfiguration")}`}>
        {isLive ? executors : NOTHING}
      </Tile>
      {!isSteered && (
        <Tile
          label="Rows left out"
          note={`${exact(late_rows)} late, ${exact(bad_rows)} bad`}
          tone={late_rows + bad_rows > 0 ? "warn" : undefined}
        >
          {count(late_rows + bad_rows)}
        </Tile>
      )}
    </Tiles>
  );
}
