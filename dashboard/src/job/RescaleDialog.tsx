import type { Component } from "../api/types";
import { Dialog } from "../parts/Dialog";
import type { DialogProps } from "./Actions";

const pinOf = (component: Component) => (component.executors_pinned ? String(component.executors) : "");

export function RescaleDialog({ report, ask, onClose, hasWorkers }: DialogProps & { hasWorkers: boolean }) {
  const scalable = report.components.filter(({ outline }) => outline.max_executors > 1);
  const act = (field: (name: string) => string) => {
    const number = (name: string) => (field(name) === "" ? null : Number(field(name)));
    const changed = scalable.filter((component) => field(`of ${component.id}`) !== pinOf(component));
    const executors = Object.fromEntries(changed.map(({ id }) => [id, number(`of ${id}`)]));
    return ask("POST", "/rescale", { executors, workers: number("workers") });
  };
  return (
    <Dialog title="Rescale" verb="Apply" act={act} onClose={onClose}>
      <p class="hint">
        A number pins a component to that many executors. An empty field leaves it to the optimizer.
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
        {hasWorkers && (
          <label>
            Worker processes
            <input name="workers" type="number" min="1" placeholder={`now ${report.workers.length}`} />
          </label>
        )}
      </div>
      {scalable.length === 0 && <p>Each of this job's components always has one executor.</p>}
    </Dialog>
  );
}
