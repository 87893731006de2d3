import { changeJob } from "../api/changes";
import { type Component, isServer } from "../api/types";
import { Dialog } from "../parts/Dialog";
import type { DialogProps } from "./Actions";

const pinOf = (component: Component) => (component.executors_pinned ? String(component.executors) : "");

export function RescaleDialog({ report, form, onDone, onClose }: DialogProps) {
  const scalable = report.components.filter(({ outline }) => outline.max_executors > 1);
  const act = (field: (name: string) => string) => {
    const number = (name: string) => (field(name) === "" ? null : Number(field(name)));
    const changed = scalable.filter((component) => field(`of ${component.id}`) !== pinOf(component));
    const executors = Object.fromEntries(changed.map(({ id }) => [id, number(`of ${id}`)]));
    const workers = number("workers") === report.pinned_workers ? undefined : (number("workers") ?? "auto");
    return changeJob(report, "POST", "/rescale", {
      executors,
      workers: isServer(form) ? workers : undefined,
    });
  };
  return (
    <Dialog title={`Rescale ${report.name}`} verb="Apply" act={act} onDone={onDone} onClose={onClose}>
      <p class="hint">
        A number pins the executors of a component, or the workers. An empty field leaves it to the optimizer.
      </p>
      <div class="pairs">
        {scalable.map((component) => (
          <label>
            {component.id}
            <input
              name={`of ${component.id}`}
              type="number"
              min="1"
              max={component.outline.max_executors}
              defaultValue={pinOf(component)}
              placeholder={`now ${component.executors}`}
            />
          </label>
        ))}
        {isServer(form) && (
          <label>
            Worker processes
            <input
              name="workers"
              type="number"
              min="1"
              defaultValue={report.pinned_workers ?? ""}
              placeholder={`now ${report.workers.length}`}
            />
          </label>
        )}
      </div>
      {scalable.length === 0 && <p>Each of this job's components always has one executor.</p>}
    </Dialog>
  );
}
