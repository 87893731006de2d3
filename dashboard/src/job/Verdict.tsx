import type { Report } from "../api/types";
import { count, percent, seconds, sentence } from "../format";
import { lookOf } from "../health";
import { jobLink } from "../route";

/** The first thing on every view of a job: the server's verdict, and then the figures that bear on it. */
export function Verdict({ report }: { report: Report }) {
  const { tone, label } = lookOf(report);
  const { cause, component } = report.health;
  const remarks =
    report.state === "running"
      ? [bottleneck(report), backlog(report), warning(report), pause(report)]
      : [savepoint(report)];
  return (
    <div class={`notice verdict ${tone}`}>
      <p role="status">
        <strong>{label}.</strong> {cause !== null && <span class="verbatim">{sentence(cause)}</span>}
      </p>
      {component !== null && (
        <a href={jobLink(report.name, "overview", new URLSearchParams({ component }))}>Show {component}</a>
      )}
      {remarks.some(Boolean) && <p>{remarks.filter(Boolean).join(" ")}</p>}
    </div>
  );
}

function bottleneck({ components, bottleneck, health }: Report): string | undefined {
  const found = components.find(({ id }) => id === bottleneck);
  if (!found || (health.component ?? bottleneck) !== bottleneck) return;
  const { load, skew } = found.vitals;
  const inputs = components.filter(({ id }) => found.outline.inputs.some(({ from }) => from === id));
  const waiting = Math.max(0, ...inputs.map(({ vitals }) => vitals.backpressure));
  const sign =
    waiting > load
      ? `The input of ${found.id} waits for it ${percent(waiting)}`
      : `The busiest executor of ${found.id} works ${percent(load)}`;
  const uneven = skew >= 1.5 ? `, and one executor takes ${skew.toFixed(1)} times its share of the rows` : "";
  const pinned = found.executors_pinned ? " Its executors are pinned." : "";
  return `${sign} of the time${uneven}.${pinned}`;
}

function backlog({ backlog_rows, catch_up_seconds, health }: Report): string | undefined {
  if (backlog_rows === 0 || health.verdict === "ok") return;
  const outlook =
    catch_up_seconds === null ? "is not shrinking" : `should be gone in ${seconds(catch_up_seconds)}`;
  return `The backlog of ${count(backlog_rows)} rows ${outlook}.`;
}

/** A warning outlasts its cause by up to a minute. */
function warning({ optimizer, health }: Report): string | undefined {
  return optimizer.warning === null || health.verdict === "ok"
    ? undefined
    : `The optimizer has warned: “${optimizer.warning}”`;
}

function pause({ optimizer }: Report): string | undefined {
  return optimizer.frozen ? "The optimizer is paused: it advises, and changes nothing." : undefined;
}

function savepoint({ savepoint, state }: Report): string | undefined {
  return savepoint !== null && state === "stopped" ? `Its last savepoint is ${savepoint}` : undefined;
}
