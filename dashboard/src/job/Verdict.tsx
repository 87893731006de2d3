import type { Report } from "../api/types";
import { count, percent, seconds } from "../format";
import { healthOf, signsOf } from "../health";

/** The first thing on every view of a job. */
export function Verdict({ report }: { report: Report }) {
  const { tone, label, why, culprit } = healthOf(signsOf(report));
  const remarks =
    report.state === "running"
      ? [culprit === report.bottleneck && strain(report), backlog(report), warning(report), pause(report)]
      : [savepoint(report)];
  return (
    <div class={`notice verdict ${tone}`}>
      <p role="status">
        <strong>{label}.</strong> <span class="verbatim">{why}</span>
      </p>
      {remarks.some(Boolean) && <p>{remarks.filter(Boolean).join(" ")}</p>}
    </div>
  );
}

function strain({ components, bottleneck }: Report): string | undefined {
  const found = components.find(({ id }) => id === bottleneck);
  if (!found) return;
  const { load, skew } = found.vitals;
  const inputs = components.filter(({ id }) => found.outline.inputs.some(({ from }) => from === id));
  const waiting = Math.max(0, ...inputs.map(({ vitals }) => vitals.backpressure));
  const sign =
    waiting > load
      ? `Its input waits for it ${percent(waiting)}`
      : `Its busiest executor works ${percent(load)}`;
  const uneven = skew >= 1.5 ? `, and one executor takes ${skew.toFixed(1)} times its share of the rows` : "";
  const pinned = found.executors_pinned ? " Its executors are pinned." : "";
  return `${sign} of the time${uneven}.${pinned}`;
}

function backlog({ backlog_rows, catch_up_seconds, objective_met }: Report): string | undefined {
  if (backlog_rows === 0 || objective_met) return;
  const outlook =
    catch_up_seconds === null ? "are not getting fewer" : `should be gone in ${seconds(catch_up_seconds)}`;
  return `${count(backlog_rows)} rows are overdue, and ${outlook}.`;
}

/** A warning outlasts its cause by up to a minute. */
function warning({ optimizer, objective_met }: Report): string | undefined {
  return optimizer.warning === null || objective_met
    ? undefined
    : `The optimizer has warned: “${optimizer.warning}”`;
}

function pause({ optimizer }: Report): string | undefined {
  return optimizer.frozen ? "The optimizer is paused: it advises, and changes nothing." : undefined;
}

function savepoint({ savepoint, state }: Report): string | undefined {
  return savepoint !== null && state === "stopped" ? `Its last savepoint is ${savepoint}` : undefined;
}
