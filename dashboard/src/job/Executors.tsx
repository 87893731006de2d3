import type { Component, Report } from "../api/types";
import { bytes, count, eventTime, percent, rate } from "../format";
import { Meter } from "../parts/Meter";
import { Table } from "../parts/Table";

/** One component in full, over the last interval. */
export function Executors({ component, report }: { component: Component; report: Report }) {
  const { id, outline, tasks, trouble, executors } = component;
  // A spout's executors that have no task of their own decode for those that do.
  const perTask = outline.kind === "spout" ? Math.max(1, executors / tasks.length) : 1;
  const place = (worker: string | null) => {
    const found = report.workers.find((it) => it.id === worker);
    return found ? `${found.id} on ${found.supervisor}` : "–";
  };
  return (
    <section class="detail" aria-label={`Executors of ${id}`}>
      <h3>
        {id} <span class="hint">{outline.kind}</span>
      </h3>
      {trouble !== null && <p class="notice bad verbatim">{trouble}</p>}
      {outline.description.length > 0 && <pre>{outline.description.join("\n")}</pre>}
      {report.watermark_held_by === id && <p class="hint">This source has the job's lowest watermark.</p>}
      {tasks.length > 0 && (
        <Table
          label="Executors"
          rows={tasks}
          columns={[
            { title: "Task", cell: (_, at) => at + 1 },
            { title: "Worker", cell: (task) => place(task.worker) },
            {
              title: "Load",
              cell: (task) => <Meter share={Math.min(1, task.busy / perTask)} />,
            },
            { title: "Rows in", kind: "number", cell: (task) => rate(task.rows_in_per_second) },
            {
              title: "Backpressure",
              kind: "number",
              cell: (task) => percent(Math.min(1, task.backpressured)),
            },
            { title: "Queued", kind: "number", cell: (task) => count(task.queued_rows) },
            { title: "Keys", kind: "number", cell: (task) => count(task.state_keys) },
            { title: "State", kind: "number", cell: (task) => bytes(task.state_bytes) },
            { title: "Watermark", kind: "number", cell: (task) => eventTime(task.watermark_unix_s) },
          ]}
        />
      )}
    </section>
  );
}
