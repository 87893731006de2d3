/** One strip of a timeline, drawn by uPlot. */

import uPlot from "uplot";

export interface Look {
  /** The name of a colour in `theme.css`. */
  colour: string;
  shape: "area" | "line" | "steps" | "limit";
}

export interface Setup {
  looks: Look[];
  format: (value: number) => string;
  /** Ticks fall on whole numbers, or on round numbers of bytes. */
  unit?: "count" | "bytes";
  /** Each area is filled down to the one before it. */
  isStacked?: boolean;
  /** Strips with the same key share one cursor. */
  syncKey: string;
  showsTime: boolean;
  /** The times to mark. */
  marks: () => number[];
  onHover: (index: number | null) => void;
}

const FONT = "11px system-ui, sans-serif";
const STRIP_HEIGHT = 84;
const TIME_AXIS_HEIGHT = 26;
const INCREMENTS = {
  count: [0, 1, 2, 3].flatMap((power) => [1, 2, 5].map((factor) => factor * 10 ** power)),
  bytes: Array.from({ length: 50 }, (_, power) => 2 ** power),
  seconds: [
    ...[1, 60].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((factor) => factor * unit)),
    ...[1, 2, 3, 6, 12, 24, 48, 168].map((hours) => hours * 3600),
  ],
};
/** A tick's label, by the seconds between ticks. */
const TIME_LABELS = [
  [86_400, "{D} {MMM}"],
  [21_600, "{WWW} {HH}:{mm}"],
  [60, "{HH}:{mm}"],
  [0, "{HH}:{mm}:{ss}"],
];

const paint = (name: string) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export function plot(parent: HTMLElement, width: number, setup: Setup): uPlot {
  const { looks, format, unit, isStacked, syncKey, showsTime, marks, onHover } = setup;
  const axis = {
    font: FONT,
    stroke: () => paint("muted"),
    grid: { stroke: () => paint("grid"), width: 1 },
    ticks: { show: false },
  };
  const options: uPlot.Options = {
    width,
    height: STRIP_HEIGHT + (showsTime ? TIME_AXIS_HEIGHT : 0),
    padding: [8, 24, showsTime ? 0 : 7, 0],
    legend: { show: false },
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    cursor: { y: false, sync: { key: syncKey }, drag: { x: false }, points: { size: 6 } },
    scales: { y: { range: (_, __, most) => [0, most > 0 ? most * 1.12 : 1] } },
    axes: [
      {
        ...axis,
        space: 66,
        incrs: INCREMENTS.seconds,
        size: showsTime ? TIME_AXIS_HEIGHT : 0,
        values: showsTime ? TIME_LABELS : () => [],
      },
      {
        ...axis,
        space: 22,
        size: 60,
        values: (_, ticks) => ticks.map(format),
        ...(unit && { incrs: INCREMENTS[unit] }),
      },
    ],
    series: [{}, ...looks.map(series)],
    bands: isStacked ? looks.slice(1).map((_, at) => ({ series: [at + 2, at + 1] })) : [],
    hooks: {
      drawAxes: [(chart) => drawMarks(chart, marks())],
      setCursor: [(chart) => onHover(chart.cursor.idx ?? null)],
    },
  };
  return new uPlot(options, [[], ...looks.map(() => [])], parent);
}

function series({ colour, shape }: Look): uPlot.Series {
  return {
    stroke: () => paint(colour),
    width: 1.5,
    points: { show: false },
    ...(shape === "area" && { fill: () => `${paint(colour)}26` }),
    ...(shape === "limit" && { dash: [5, 4] }),
    ...((shape === "steps" || shape === "limit") && { paths: uPlot.paths.stepped?.({ align: 1 }) }),
  };
}

function drawMarks(chart: uPlot, times: number[]): void {
  const { ctx, bbox } = chart;
  ctx.save();
  ctx.fillStyle = paint("mark");
  for (const x of times.map((time) => Math.round(chart.valToPos(time, "x", true)))) {
    if (x >= bbox.left && x <= bbox.left + bbox.width)
      ctx.fillRect(x, bbox.top, devicePixelRatio, bbox.height);
  }
  ctx.restore();
}
