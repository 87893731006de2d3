import { bytes, cores, exact, milliseconds } from "../format";
import { Candidates } from "../parts/Candidates";
import { Graph } from "../parts/Graph";
import { Empty, Panel } from "../parts/Panel";
import type { Check } from "./explanation";

const BOX = { width: 232, height: 108 };

export function Plan({ check }: { check: Check }) {
  const components = check.explanation?.components ?? [];
  return (
    <Panel title="Plan">
      {components.length > 0 ? (
        <div class={check.isOutdated ? "stale" : undefined}>
          <Graph components={components} box={BOX}>
            {({ id, executors, outline }) => (
              <div class="box idle" title={outline.description.join("\n")}>
                <span class="line">
                  <strong>{id}</strong>
                  <span class="hint">
                    {outline.kind} × {executors}
                  </span>
                </span>
                <span class="steps">{outline.description.join("\n")}</span>
              </div>
            )}
          </Graph>
        </div>
      ) : (
        <Empty>{whyNoPlan(check)}</Empty>
      )}
    </Panel>
  );
}

function whyNoPlan({ isOutdated, problem }: Check): string {
  if (isOutdated) return "Planning…";
  return problem ? "The script could not be checked." : "There is a plan once the script has no faults.";
}

/** Without a rate from the user, the server predicts for the script's own. */
export function Prediction({ check, onRate }: { check: Check; onRate: (rate: number | null) => void }) {
  const prediction = check.explanation?.prediction;
  const best = prediction?.candidates[0];
  const field = (
    <label class="inline">
      Rows a second
      <input
        type="number"
        min="0"
        step="any"
        placeholder="Its own"
        onInput={({ currentTarget: { valueAsNumber } }) => onRate(valueAsNumber > 0 ? valueAsNumber : null)}
      />
    </label>
  );
  return (
    <Panel title="Predicted cost" tools={field}>
      {prediction && best ? (
        <div class={check.isOutdated ? "stack stale" : "stack"}>
          <p>
            At {prediction.rate < 1 ? prediction.rate : exact(prediction.rate)} rows a second:{" "}
            <strong>
              {cores(best.cores)} cores and {bytes(best.memory_bytes)}
            </strong>
            {best.feasible
              ? `, with a latency of about ${milliseconds(best.latency_ms)}.`
              : ", and the objective would be missed."}{" "}
            <span class="hint">This rests on {prediction.basis}.</span>
          </p>
          <Candidates candidates={prediction.candidates} />
        </div>
      ) : (
        <Empty>
          {check.explanation?.components.length
            ? "The script has no rate of its own. Enter the one that you expect."
            : "A prediction needs a plan."}
        </Empty>
      )}
    </Panel>
  );
}
