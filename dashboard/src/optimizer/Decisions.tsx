import { useState } from "preact/hooks";
import type { Candidate, Decision, Report } from "../api/types";
import { bytes, clock, cores, figure, milliseconds, rate, seconds } from "../format";
import { Candidates } from "../parts/Candidates";
import { Badge, Empty, Panel } from "../parts/Panel";
import { Table } from "../parts/Table";

const FATES = {
  "carried-out": { tone: "good", label: "Carried out" },
  advised: { tone: "idle", label: "Advice" },
  undone: { tone: "warn", label: "Undone" },
} as const;

export function Decisions({ report: { decisions, optimizer } }: { report: Report }) {
  return (
    <Panel
      title="Decisions"
      tools={decisions.length > 0 && <span class="hint">Open one for its candidates and its outcome</span>}
    >
      {decisions.length === 0 ? (
        <Empty>
          {optimizer.policy === "off"
            ? "The optimizer is off."
            : "The optimizer has seen no reason to change the job."}
        </Empty>
      ) : (
        <div class="decisions">
          {decisions.toReversed().map((decision) => (
            <Entry key={decision.at_unix_s} decision={decision} />
          ))}
        </div>
      )}
    </Panel>
  );
}

function Entry({ decision }: { decision: Decision }) {
  const [isOpen, setOpen] = useState(false);
  const { at_unix_s, fate, reason, candidates, outcome } = decision;
  return (
    <details onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <time>{clock(at_unix_s)}</time> <Badge tone={FATES[fate].tone}>{FATES[fate].label}</Badge> {reason}
      </summary>
      {isOpen && (
        <div class="detail">
          {candidates.length > 0 ? (
            <Candidates candidates={candidates} />
          ) : (
            <p class="hint">
              A rule made this decision, so no candidates were weighed and nothing was predicted.
            </p>
          )}
          {outcome && <Outcome predicted={candidates[0]} measured={outcome} />}
        </div>
      )}
    </details>
  );
}

function Outcome({
  predicted,
  measured,
}: {
  predicted?: Candidate;
  measured: NonNullable<Decision["outcome"]>;
}) {
  const rows = [
    ...(predicted ? [{ ...predicted, title: "Predicted" }] : []),
    {
      ...measured,
      title: `Measured over ${seconds(measured.seconds)}, at ${rate(measured.rows_per_second)}`,
    },
  ];
  return (
    <div class="snug">
      <Table
        label="Predicted and measured"
        rows={rows}
        columns={[
          { title: "After the move", cell: (it) => it.title },
          { title: "Cores", kind: "number", cell: (it) => cores(it.cores) },
          { title: "Memory", kind: "number", cell: (it) => bytes(it.memory_bytes) },
          { title: "Cost", kind: "number", cell: (it) => figure(it.cost) },
          { title: "Latency", kind: "number", cell: (it) => milliseconds(it.latency_ms) },
        ]}
      />
    </div>
  );
}
