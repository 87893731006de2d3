import type { Explanation } from "../api/types";
import { bytes, cores, milliseconds } from "../format";
import { Candidates } from "../parts/Candidates";
import { Graph } from "../parts/Graph";
import { Empty, Panel } from "../parts/Panel";

const BOX = { width: 232, height: 108 };

export function Plan({ explanation }: { explanation?: Explanation }) {
  return (
    <Panel title="Plan">
      {explanation?.components.length ? (
        <Graph components={explanation.components} box={BOX}>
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
      ) : (
        <Empty>{explanation ? "There is a plan once the script has no faults." : "Planning…"}</Empty>
      )}
    </Panel>
  );
}

interface Props {
  explanation?: Explanation;
  rate: number | null;
  onRate: (rate: number | null) => void;
}

export function Prediction({ explanation, rate, onRate }: Props) {
  const prediction = explanation?.prediction;
  const best = prediction?.candidates[0];
  const field = (
    <label class="inline">
      Rows a second
      <input
        type="number"
        min="1"
        step="any"
        defaultValue={rate ?? ""}
        onInput={({ currentTarget: { valueAsNumber } }) => onRate(valueAsNumber > 0 ? valueAsNumber : null)}
      />
    </label>
  );
  return (
    <Panel title="Predicted cost" tools={field}>
      {prediction && best ? (
        <>
          <p>
            <strong>
              {cores(best.cores)} cores and {bytes(best.memory_bytes)}
            </strong>
            {best.feasible
              ? `, with a latency of about ${milliseconds(best.latency_ms)}.`
              : ", and the objective would be missed."}{" "}
            <span class="hint">This rests on {prediction.basis}.</span>
          </p>
          <Candidates candidates={prediction.candidates} />
        </>
      ) : (
        <Empty>A prediction needs a plan and a rate.</Empty>
      )}
    </Panel>
  );
}
