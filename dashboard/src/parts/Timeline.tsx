import { useId, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type uPlot from "uplot";
import type { Reconfiguration } from "../api/types";
import { clock } from "../format";
import { Empty } from "./Panel";
import { type Look, plot, type Setup } from "./plot";
import { useWidth } from "./size";

/** What was measured in one step. */
interface Timed {
  at_unix_s: number;
  seconds: number;
}

interface Series<T> {
  step_seconds: number;
  points: T[];
}

export interface Strip<T> extends Pick<Setup, "format" | "unit" | "isStacked"> {
  title: string;
  lines: (Look & { label: string; value: (point: T) => number | null })[];
}

/** A moment on the time axis. Without a point, it is where the job did not run. */
interface Slot<T> {
  at: number;
  point?: T;
}

/** A mark's reason shows while the cursor is within this share of the axis. */
const NEAR = 0.01;
/** The growing point is left out until it has this much, since a batch may not have been due in less. */
const SETTLED_SECONDS = 0.9;

interface Props<T> {
  series: Series<T>;
  strips: Strip<T>[];
  marks?: Reconfiguration[];
}

/** Charts on one time axis, with one cursor. */
export function Timeline<T extends Timed>({ series, strips, marks }: Props<T>) {
  const [hovered, setHovered] = useState<number | null>(null);
  const syncKey = useId();
  const slots = useMemo(() => withGaps(series), [series]);
  const times = useMemo(() => marks?.map((mark) => mark.at_unix_s) ?? [], [marks]);
  const [first, last, pointed] = [slots[0], slots.at(-1), slots[hovered ?? -1]];
  if (!first || !last || first === last) return <Empty>There is too little history to draw yet.</Empty>;

  const reach = Math.max(series.step_seconds, (last.at - first.at) * NEAR);
  const near = pointed && marks?.findLast((mark) => Math.abs(mark.at_unix_s - pointed.at) <= reach);
  return (
    <div class="timeline">
      {strips.map((strip) => (
        <Chart
          key={strip.title}
          {...{ strip, slots, times, syncKey }}
          shown={pointed}
          showsTime={strip === strips.at(-1)}
          onHover={setHovered}
        />
      ))}
      <p class={pointed ? "hint caption pointed" : "hint caption"}>
        {pointed ? (
          <b>{clock(near?.at_unix_s ?? pointed.at)}</b>
        ) : (
          <>
            Times are in UTC.{" "}
            {times.some((time) => time >= first.at) && (
              <>
                <span class="swatch mark" />
                Each upright line is a reconfiguration. Point at one for its reason.
              </>
            )}
          </>
        )}{" "}
        {near?.reason}
      </p>
    </div>
  );
}

/** A point stands at the end of what it has measured, so that a change shows after its cause. */
function withGaps<T extends Timed>({ points, step_seconds: step }: Series<T>): Slot<T>[] {
  return points.flatMap((point, at) => {
    const next = points[at + 1];
    if (!next && point.seconds < SETTLED_SECONDS) return [];
    const slot = { at: point.at_unix_s + (next ? step : Math.min(step, point.seconds)), point };
    return next && next.at_unix_s - slot.at > 2 * step ? [slot, { at: slot.at + step }] : [slot];
  });
}

function height<T>({ lines, isStacked }: Strip<T>, at: number, point: T): number | null {
  if (!isStacked) return lines[at]?.value(point) ?? null;
  return lines.slice(0, at + 1).reduce((total, { value }) => total + (value(point) ?? 0), 0);
}

interface ChartProps<T> extends Pick<Setup, "syncKey" | "showsTime" | "onHover"> {
  strip: Strip<T>;
  slots: Slot<T>[];
  times: number[];
  /** Whose values the legend has, if not the latest. */
  shown?: Slot<T>;
}

function Chart<T>({ strip, slots, times, shown, syncKey, showsTime, onHover }: ChartProps<T>) {
  const holder = useRef<HTMLDivElement>(null);
  const marks = useRef(times);
  const width = useWidth(holder);
  const [chart, setChart] = useState<uPlot>();

  useLayoutEffect(() => {
    if (!holder.current || width === 0) return;
    const made = plot(holder.current, width, {
      ...strip,
      looks: strip.lines,
      syncKey,
      showsTime,
      onHover,
      marks: () => marks.current,
    });
    const repaint = () => made.redraw(false, true);
    addEventListener("themechange", repaint);
    setChart(made);
    return () => {
      removeEventListener("themechange", repaint);
      made.destroy();
    };
  }, [strip, width, syncKey, showsTime, onHover]);

  useLayoutEffect(() => {
    marks.current = times;
    // uPlot breaks a line at null, and draws across undefined.
    const values = strip.lines.map((_, at) =>
      slots.map(({ point }) => (point ? (height(strip, at, point) ?? undefined) : null)),
    );
    chart?.setData([slots.map(({ at }) => at), ...values]);
  }, [chart, strip, slots, times]);

  const reading = (value: (point: T) => number | null) => {
    const { point } = shown ?? slots.findLast((slot) => slot.point && value(slot.point) !== null) ?? {};
    const number = point ? value(point) : null;
    return number === null ? "–" : strip.format(number);
  };
  return (
    <figure>
      <figcaption>
        <h3>{strip.title}</h3>
        {strip.lines.map(({ label, colour, shape, value }) => (
          <span>
            <span class={`swatch ${shape}`} style={{ color: `var(--${colour})` }} />
            {label} <b>{reading(value)}</b>
          </span>
        ))}
      </figcaption>
      <div ref={holder} role="img" aria-label={`${strip.title} over time`} />
    </figure>
  );
}
