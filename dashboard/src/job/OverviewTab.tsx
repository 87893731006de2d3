import { useHistory } from "../api/job";
import { bytes, cores, count, exact, milliseconds, percent, plural, rate } from "../format";
import { hasEnded } from "../health";
import { Loaded } from "../parts/Loaded";
import { Panel, Tile, Tiles } from "../parts/Panel";
import { periodOf, PeriodSwitch } from "../parts/Period";
import { type Strip, Timeline } from "../parts/Timeline";
import { Components } from "./Components";
import type { TabProps } from "./JobPage";
import { Topology } from "./Topology";

const STRIPS: Strip[] = [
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
  const history = useHistory(route.name, periodOf(route));
  return (
    <>
      <Figures report={report} isSteered={isSteered} />
      <Topology report={report} route={route} />
      <Panel title="History" tools={<PeriodSwitch route={route} />}>
        <Loaded poll={history} quiet>
          {(series) => <Timeline series={series} strips={strips} marks={report.reconfigurations} />}
        </Loaded>
      </Panel>
      <Components report={report} />
    </>
  );
}

function Figures({ report, isSteered }: Omit<TabProps, "route">) {
  const { objective, usage, components, late_rows, bad_rows, recent_latency_ms } = report;
  const spouts = components.filter(({ outline }) => outline.kind === "spout");
  const executors = components.reduce((sum, { fused, executors }) => sum + (fused ? 0 : executors), 0);
  const isLive = !hasEnded(report);
  const latency = isLive && recent_latency_ms.p99 > 0 ? recent_latency_ms[objective.statistic] : null;
  return (
    <Tiles>
      <Tile label="Rows in" note={`${count(report.rows_in)} read, ${count(report.rows_out)} written`}>
        {rate(spouts.reduce((sum, { vitals }) => sum + vitals.rows_in_per_second, 0))}
      </Tile>
      {!isSteered && (
        <Tile
          label={`Latency, ${objective.statistic}`}
          note={`objective ${milliseconds(objective.latency_ms)}, held ${percent(report.objective_held)}`}
          tone={latency !== null && latency > objective.latency_ms ? "bad" : undefined}
        >
          {milliseconds(latency)}
        </Tile>
      )}
      <Tile label="CPU" note={`cores, of ${usage.reserved.cores} reserved`}>
        {cores(usage.used.cores)}
      </Tile>
      {!isSteered && (
        <Tile label="Memory" note={`in ${plural(report.workers.length, "worker")}`}>
          {bytes(usage.used.memory_bytes)}
        </Tile>
      )}
      <Tile label="Executors" note={`after ${plural(report.reconfiguration_count, "reconfiguration")}`}>
        {isLive ? executors : 0}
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
