import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import type { Reconfiguration } from "../api/types";
import { clock, figure, money, percent, plural, seconds } from "../format";
import { Panel, Tile, Tiles } from "../parts/Panel";
import { Table } from "../parts/Table";
import { type Strip, Timeline } from "../parts/Timeline";
import { type Account, accountOf, objectiveHeld, type Step, type Steps } from "./account";
import type { CsvRow } from "./csv";
import { ExportButton } from "./ExportButton";
import { type Costs, costsOf, PriceFields, type Unit, usePrices } from "./prices";

/** A difference of less than this share of the fixed size shows as none. */
const NEGLIGIBLE = 0.005;

interface Props {
  /** Without one, it is of the whole cluster. */
  job?: string;
  steps: Steps;
  unit: Unit;
  marks?: Reconfiguration[];
  /** Says what the figures mean. */
  children: ComponentChildren;
}

/** What was held over a period, against a fixed size. */
export function Comparison({ job, steps, unit, marks, children }: Props) {
  const [prices, setPrices] = usePrices(unit);
  const account = useMemo(() => accountOf(steps.points), [steps]);
  const { fixedSize, heldHours, fixedHours } = account;
  const strips = useMemo(() => [sizeStrip(unit, fixedSize)], [unit, fixedSize]);
  const costs = costsOf(account, prices);
  const meanSize = fixedHours > 0 ? (heldHours / fixedHours) * fixedSize : 0;
  const rows = [
    { name: "As it ran", size: meanSize, hours: heldHours, cost: costs?.held },
    { name: "At a fixed size", size: fixedSize, hours: fixedHours, cost: costs?.fixed },
  ];
  const exported = () =>
    steps.points.map((step) => {
      const part = accountOf([step], fixedSize);
      return csvRow(job, step, part, unit, costsOf(part, prices));
    });

  return (
    <>
      <Tiles>
        <Tile label="Held" note={`${unit}-hours`}>
          {figure(heldHours)}
        </Tile>
        <Tile label="At a fixed size" note={`${unit}-hours, with ${plural(fixedSize, unit)}`}>
          {figure(fixedHours)}
        </Tile>
        <Saving costs={costs ?? { held: heldHours, fixed: fixedHours }} unit={costs ? undefined : unit} />
        <Tile label="Objective held" note={`missed for ${seconds(account.missedSeconds)}`}>
          {percent(objectiveHeld(account))}
        </Tile>
      </Tiles>
      <Panel
        title="Against a fixed size"
        tools={<PriceFields unit={unit} prices={prices} onChange={setPrices} />}
      >
        <div class="snug">
          <Table
            label="Cost"
            rows={rows}
            columns={[
              { title: `Over ${seconds(account.seconds)}`, cell: (row) => row.name },
              { title: `Mean ${unit}s`, kind: "number", cell: (row) => figure(row.size) },
              { title: "Hours", kind: "number", cell: (row) => figure(row.hours) },
              {
                title: "Cost",
                kind: "number",
                cell: (row) => (row.cost === undefined ? "–" : money(row.cost)),
              },
            ]}
          />
        </div>
        <p class="hint">
          Between {span(steps)}. Time in which no {unit} was held counts for neither. {children}
        </p>
      </Panel>
      <Panel title="Over time" tools={<ExportButton file={`${job ?? "cluster"}-cost.csv`} rows={exported} />}>
        <Timeline series={steps} strips={strips} marks={marks} />
      </Panel>
    </>
  );
}

/** With a unit, the costs are hours of it, and otherwise money. */
function Saving({ costs: { held, fixed }, unit }: { costs: Costs; unit?: Unit }) {
  const share = fixed > 0 ? 1 - held / fixed : 0;
  if (Math.abs(share) < NEGLIGIBLE) {
    return (
      <Tile label="Saved" note="a fixed size costs the same">
        Nothing
      </Tile>
    );
  }
  const difference = Math.abs(fixed - held);
  return (
    <Tile
      label={share > 0 ? "Saved" : "More than a fixed size"}
      note={unit ? `${figure(difference)} ${unit}-hours` : `${money(difference)} at your prices`}
      tone={share > 0 ? undefined : "warn"}
    >
      {percent(Math.abs(share))}
    </Tile>
  );
}

function span({ points, step_seconds }: Steps): string {
  const end = (step?: Step) => (step ? step.at_unix_s + Math.min(step.seconds, step_seconds) : 0);
  return `${clock(points[0]?.at_unix_s ?? 0)} and ${clock(end(points.at(-1)))}`;
}

function sizeStrip(unit: Unit, fixedSize: number): Strip<Step> {
  const needed: Strip<Step>["lines"] = [
    { label: "needed", colour: "teal", shape: "area", value: (step) => step.needed },
  ];
  return {
    title: unit === "machine" ? "Machines" : "Slots",
    format: figure,
    unit: "count",
    lines: [
      { label: "held", colour: "blue", shape: "steps", value: (step) => step.heldSeconds / step.seconds },
      ...(unit === "machine" ? needed : []),
      { label: "fixed size", colour: "muted", shape: "limit", value: () => fixedSize },
    ],
  };
}

/** Every column of seconds, hours or cost adds up. */
function csvRow(job: string | undefined, step: Step, account: Account, unit: Unit, costs?: Costs): CsvRow {
  return {
    time_utc: new Date(step.at_unix_s * 1000),
    ...(job !== undefined && { job }),
    seconds: account.seconds,
    objective_missed_seconds: account.missedSeconds,
    [`${unit}s_needed`]: step.needed,
    [`${unit}_hours_held`]: account.heldHours,
    [`${unit}_hours_fixed`]: account.fixedHours,
    core_hours_used: account.coreHours,
    gb_hours_used: account.gigabyteHours,
    ...(costs && { cost_held: costs.held, cost_fixed: costs.fixed }),
  };
}
