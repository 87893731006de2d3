/** What a job's use is compared with, and the comparison as CSV. */

import type { Point, Resources, Usage } from "../api/types";
import { GIGABYTE } from "../format";

const HOUR = 3600;

export const coreHours = (perSecond: Resources, seconds = 1) => (perSecond.cores * seconds) / HOUR;
export const gigabyteHours = (perSecond: Resources, seconds = 1) =>
  (perSecond.memory_bytes * seconds) / GIGABYTE / HOUR;

/** The user's own figures, and where there are none, the most that the job has reserved. */
export function baselineOf(options: URLSearchParams, { peak_reserved }: Usage): Resources {
  const own = (name: string) => [Number(options.get(name))].find((value) => value > 0 && value < Infinity);
  const gigabytes = own("gb");
  return {
    cores: own("cores") ?? peak_reserved.cores,
    memory_bytes: gigabytes === undefined ? peak_reserved.memory_bytes : gigabytes * GIGABYTE,
  };
}

/** A row for each step of the history. Every column but the time adds up. */
export function toCsv(points: Point[], baseline: Resources): string {
  const columns: Record<string, (point: Point) => number> = {
    seconds: (it) => it.seconds,
    objective_held_seconds: (it) => Math.max(0, it.seconds - it.missed_seconds),
    rows: (it) => it.rows_per_second * it.seconds,
    core_hours_baseline: (it) => coreHours(baseline, it.seconds),
    core_hours_reserved: (it) => coreHours(it.reserved, it.seconds),
    core_hours_used: (it) => coreHours(it.used, it.seconds),
    gb_hours_baseline: (it) => gigabyteHours(baseline, it.seconds),
    gb_hours_reserved: (it) => gigabyteHours(it.reserved, it.seconds),
    gb_hours_used: (it) => gigabyteHours(it.used, it.seconds),
  };
  const rows = points.map((point) => [
    new Date(point.at_unix_s * 1000).toISOString(),
    ...Object.values(columns).map((value) => Number(value(point).toPrecision(9))),
  ]);
  return [["time", ...Object.keys(columns)], ...rows].map((row) => `${row.join(",")}\r\n`).join("");
}
