import type { Accuracy, Reconfiguration } from "../api/types";
import { bytes, clock, exact, figure, milliseconds, seconds } from "../format";
import type { TabProps } from "../job/JobPage";
import { Meter } from "../parts/Meter";
import { Badge, Panel, Tile, Tiles } from "../parts/Panel";
import { Table } from "../parts/Table";
import { Decisions } from "./Decisions";
import { Models } from "./Models";

export function OptimizerTab({ report, isSteered }: TabProps) {
  const { optimizer, shape, accuracy, reconfigurations } = report;
  const { learning } = optimizer;
  const mode = optimizer.frozen ? "paused" : optimizer.advises ? "only advises" : "acts on its decisions";
  return (
    <>
      <Tiles>
        <Tile label="Policy" note={optimizer.policy === "off" ? undefined : mode}>
          {optimizer.policy || "–"}
        </Tile>
        {!isSteered && (
          <Tile
            label="Batches"
            note={`linger ${milliseconds(shape.linger_ms)}, queues ${milliseconds(shape.queue_ms)}`}
          >
            {exact(shape.batch_rows)} rows
          </Tile>
        )}
        {learning && (
          <>
            <Tile label="Samples" note="from this job and earlier ones">
              {learning.samples}
            </Tile>
            <Tile label="Headroom" note="for the usual sudden rises">
              {learning.headroom.toFixed(2)}×
            </Tile>
            <Tile label="Cycle in the input">
              {learning.cycle_seconds === null ? "None found" : seconds(learning.cycle_seconds)}
            </Tile>
            {learning.spills_in_seconds !== null && (
              <Tile label="State spills in" note="at its present growth">
                {seconds(learning.spills_in_seconds)}
              </Tile>
            )}
          </>
        )}
      </Tiles>
      {optimizer.warning !== null && (
        <p class="notice warn">
          <strong>Its latest warning:</strong> {optimizer.warning}
        </p>
      )}
      {accuracy.length > 0 && <Parameters parameters={accuracy} />}
      <Decisions report={report} />
      {learning && <Models learning={learning} />}
      {!isSteered && reconfigurations.length > 0 && <Moves moves={reconfigurations} />}
    </>
  );
}

function Parameters({ parameters }: { parameters: Accuracy[] }) {
  const left = ({ value, most_accurate, least_accurate }: Accuracy) =>
    value === most_accurate ? 1 : (value - least_accurate) / (most_accurate - least_accurate);
  return (
    <Panel
      title="Accuracy"
      tools={<span class="hint">Given up only when scaling cannot meet the objective</span>}
    >
      <Table
        label="Accuracy"
        rows={parameters}
        columns={[
          { title: "Component", cell: (it) => it.component },
          { title: "Parameter", cell: (it) => it.name },
          { title: "In force", kind: "number", cell: (it) => figure(it.value) },
          { title: "Most accurate", kind: "number", cell: (it) => figure(it.most_accurate) },
          { title: "Least accurate", kind: "number", cell: (it) => figure(it.least_accurate) },
          {
            title: "Range left",
            cell: (it) => (
              <>
                <Meter share={left(it)} tone={left(it) < 1 ? "warn" : "good"} />{" "}
                {it.exhausted && <Badge tone="bad">Exhausted</Badge>}
              </>
            ),
          },
        ]}
      />
    </Panel>
  );
}

function Moves({ moves }: { moves: Reconfiguration[] }) {
  return (
    <Panel
      title="Reconfigurations"
      tools={<span class="hint">Whoever asked for them, and what each cost</span>}
    >
      <Table
        label="Reconfigurations"
        rows={moves.toReversed()}
        columns={[
          { title: "Time", cell: (it) => clock(it.at_unix_s) },
          { title: "Reason", kind: "prose", cell: (it) => it.reason },
          { title: "Key groups", kind: "number", cell: (it) => it.moved_key_groups },
          { title: "State moved", kind: "number", cell: (it) => bytes(it.moved_bytes) },
          { title: "Pause", kind: "number", cell: (it) => milliseconds(it.pause_ms) },
        ]}
      />
    </Panel>
  );
}
