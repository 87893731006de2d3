import type { Candidate, Shape } from "../api/types";
import { bytes, cores, exact, figure, milliseconds, percent, plural } from "../format";
import { Badge } from "./Panel";
import { Table } from "./Table";

/** What was predicted of each configuration. The first is the best. */
export function Candidates({ candidates }: { candidates: Candidate[] }) {
  const shapes = candidates.map(({ shape }) => shape);
  const notable = Object.keys(shapes[0]?.executors ?? {}).filter((id) =>
    shapes.some((shape) => shape.executors[id] !== 1),
  );
  return (
    <Table
      label="Candidates"
      rows={candidates}
      columns={[
        { title: "Executors", kind: "prose", cell: ({ shape }) => executors(shape, notable) },
        { title: "Batch", kind: "number", cell: ({ shape }) => exact(shape.batch_rows) },
        { title: "Linger", kind: "number", cell: ({ shape }) => milliseconds(shape.linger_ms) },
        { title: "Queue", kind: "number", cell: ({ shape }) => milliseconds(shape.queue_ms) },
        { title: "Cores", kind: "number", cell: (it) => cores(it.cores) },
        { title: "Memory", kind: "number", cell: (it) => bytes(it.memory_bytes) },
        { title: "Cost", kind: "number", cell: (it) => figure(it.cost) },
        { title: "Latency", kind: "number", cell: (it) => milliseconds(it.latency_ms) },
        { title: "Busiest", kind: "number", cell: (it) => percent(it.utilisation) },
        { title: "Most rows/s", kind: "number", cell: (it) => figure(it.capacity) },
        {
          title: "Verdict",
          kind: "prose",
          cell: ({ feasible, objection }, at) => (
            <>
              {at === 0 && (
                <Badge tone={feasible ? "good" : "bad"}>{feasible ? "Chosen" : "Not feasible"}</Badge>
              )}{" "}
              {objection}
            </>
          ),
        },
      ]}
    />
  );
}

function executors({ executors, fused, workers }: Shape, notable: string[]): string {
  const sizes = notable.map((id) => `${id} × ${executors[id] ?? 0}`);
  return [
    ...(sizes.length > 0 ? sizes : ["1 each"]),
    ...(fused.length > 0 ? [`${fused.length} fused`] : []),
    ...(workers > 1 ? [plural(workers, "worker")] : []),
  ].join(", ");
}
