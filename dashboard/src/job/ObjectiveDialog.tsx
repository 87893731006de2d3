import { Dialog } from "../parts/Dialog";
import type { DialogProps } from "./Actions";

export function ObjectiveDialog({ report: { objective }, ask, onClose }: DialogProps) {
  const act = (field: (name: string) => string) =>
    ask("PUT", "/objective", {
      latency_ms: Number(field("latency")),
      statistic: field("statistic"),
      throughput: field("throughput") === "" ? null : Number(field("throughput")),
    });
  return (
    <Dialog title="Change the objective" verb="Apply" act={act} onClose={onClose}>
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
      <p class="hint">The job flows on. This lasts until its script is next updated.</p>
    </Dialog>
  );
}
