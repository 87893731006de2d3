import { useMemo } from "preact/hooks";
import { useHistory } from "../api/job";
import type { Resources } from "../api/types";
import { bytes, cores, figure, GIGABYTE, percent, seconds } from "../format";
import type { TabProps } from "../job/JobPage";
import { Loaded } from "../parts/Loaded";
import { Empty, Panel, Tile, Tiles } from "../parts/Panel";
import { periodOf, PeriodSwitch } from "../parts/Period";
import { Table } from "../parts/Table";
import { type Strip, Timeline } from "../parts/Timeline";
import { setOptions } from "../route";
import { baselineOf, coreHours, gigabyteHours, toCsv } from "./baseline";

export function CostTab({ report, route }: TabProps) {
  const { usage } = report;
  const history = useHistory(route.name, periodOf(route));
  const baseline = baselineOf(route.options, usage);
  const strips = useMemo(
    () => [
      strip("CPU, in cores", "cores", baseline.cores),
      strip("Memory", "memory_bytes", baseline.memory_bytes),
    ],
    [baseline.cores, baseline.memory_bytes],
  );
  if (usage.seconds === 0) return <Empty>The job has not been measured yet.</Empty>;

  const accounts = [
    { name: "CPU", unit: "core-hours", hours: coreHours },
    { name: "Memory", unit: "GB-hours", hours: gigabyteHours },
  ].map(({ name, unit, hours }) => {
    const [fixed, reserved] = [hours(baseline, usage.seconds), hours(usage.reserved_seconds)];
    return {
      name,
      unit,
      fixed,
      reserved,
      used: hours(usage.used_seconds),
      saved: Number((1 - reserved / fixed).toFixed(4)),
    };
  });
  const own = (option: string, label: string, peak: number) => (
    <label class="inline">
      {label}
      <input
        type="number"
        min="0"
        step="any"
        placeholder={`peak: ${figure(peak)}`}
        defaultValue={route.options.get(option) ?? ""}
        onInput={(event) => setOptions(route, { [option]: event.currentTarget.value })}
      />
    </label>
  );
  const download = () => save(`${report.name}-usage.csv`, toCsv(history.data?.points ?? [], baseline));

  return (
    <>
      <Tiles>
        {accounts.map(({ name, unit, saved, fixed }) => (
          <Tile
            label={saved < 0 ? `${name} over the baseline` : `${name} saved`}
            note={`${figure(Math.abs(saved) * fixed)} ${unit}`}
            tone={saved < 0 ? "warn" : undefined}
          >
            {percent(Math.abs(saved))}
          </Tile>
        ))}
        <Tile
          label="Objective held"
          note={`${seconds(usage.seconds - usage.missed_seconds)} of ${seconds(usage.seconds)}`}
        >
          {percent(report.objective_held)}
        </Tile>
      </Tiles>
      <Panel
        title="Since the job started"
        tools={
          <>
            {own("cores", "Baseline cores", usage.peak_reserved.cores)}
            {own("gb", "Baseline GB", usage.peak_reserved.memory_bytes / GIGABYTE)}
          </>
        }
      >
        <Table
          label="Reserved and used"
          rows={accounts}
          columns={[
            { title: "Resource", cell: (it) => it.unit },
            { title: "Baseline", kind: "number", cell: (it) => figure(it.fixed) },
            { title: "Reserved", kind: "number", cell: (it) => figure(it.reserved) },
            { title: "Used", kind: "number", cell: (it) => figure(it.used) },
          ]}
        />
        <p class="hint">
          The baseline is a fixed size: yours, or else the job's peak. What is saved is the baseline less what
          was reserved. A job reserves a core for each executor, up to its cores, and its memory limit, or
          else the most that its workers have held.
        </p>
      </Panel>
      <Panel
        title="Over time"
        tools={
          <>
            <PeriodSwitch route={route} />
            <button onClick={download} disabled={!history.data?.points.length}>
              Export CSV
            </button>
          </>
        }
      >
        <Loaded poll={history} quiet>
          {(series) => <Timeline series={series} strips={strips} marks={report.reconfigurations} />}
        </Loaded>
      </Panel>
    </>
  );
}

function strip(title: string, resource: keyof Resources, baseline: number): Strip {
  return {
    title,
    ...(resource === "cores" ? { format: cores } : { format: bytes, unit: "bytes" }),
    lines: [
      { label: "used", colour: "teal", shape: "area", value: (it) => it.used[resource] },
      { label: "reserved", colour: "blue", shape: "steps", value: (it) => it.reserved[resource] },
      { label: "baseline", colour: "muted", shape: "limit", value: () => baseline },
    ],
  };
}

function save(name: string, csv: string): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}
