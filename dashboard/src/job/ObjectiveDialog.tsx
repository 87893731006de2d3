import { changeJob } from "../api/changes";
import { Dialog } from "../parts/Dialog";
import type { DialogProps } from "./Actions";

export function ObjectiveDialog({ report, onDone, onClose }: DialogProps) {
  const { objective } = report;
  const act = (field: (name: string) => string) =>
    changeJob(report, "PUT", "/objective", {
      latency_ms: Number(field("latency")),
      statistic: field("statistic"),
      throughput: field("throughput") === "" ? null : Number(field("throughput")),
    });
  return (
    <Dialog
      title={`Change the objective of ${report.name}`}
      verb="Apply"
      act={act}
      onDone={onDone}
      onClose={onClose}
    >
      <label>
        Latency, in milliseconds
        <input name="latency" type="number" min="0" step="any" defaultValue={objective.latency_ms} required />
      </label>
      <label>
        Statistic
        <select name="statistic">
          {[...new Set([objective.statistic, "p99", "p50", "mean"])].map((statistic) => (
            <option>{statistic}</option>
          ))}
        </select>
      </label>
      <label>
        Rows a second to be ready for
        <input
          name="throughput"
          type="number"
          min="0"
          step="any"
          defaultValue={objective.throughput ?? ""}
          placeholder="Keep up with the input"
        />
      </label>
      <p class="hint">
        The job flows on. This outlasts updates, unless they change or remove the same setting.
      </p>
    </Dialog>
  );
}
