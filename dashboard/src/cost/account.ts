/** What a job or the cluster has held, against the smallest fixed size that would have held the objective. */

import type { Point, Resources, Series } from "../api/types";
import { GIGABYTE } from "../format";

const HOUR = 3600;

/** Sizes are in machines, or in slots for a job that another engine runs. */
export interface Step {
  at_unix_s: number;
  seconds: number;
  /** The size that was held, multiplied by the time. */
  heldSeconds: number;
  /** The most that the load took. */
  needed: number;
  /** The points of the jobs that ran in it, by name. */
  points: Map<string, Point>;
}

export interface Steps {
  step_seconds: number;
  points: Step[];
}

export interface Account {
  seconds: number;
  heldHours: number;
  fixedSize: number;
  fixedHours: number;
  coreHours: number;
  gigabyteHours: number;
  /** These two are summed over the jobs. */
  jobSeconds: number;
  missedSeconds: number;
}

export const sum = <T>(items: Iterable<T>, part: (item: T) => number) =>
  [...items].reduce((total, item) => total + part(item), 0);

/** A machine that several jobs share counts once. */
export function machineSteps(jobs: Record<string, Series>): Steps {
  return stepsOf(jobs, (points, seconds) => {
    const machines = new Set(points.flatMap((point) => Object.keys(point.machines)));
    // A machine that was held for part of the step counts for no more than that part.
    const heldSeconds = Math.min(
      machines.size * seconds,
      sum(points, (point) => point.machine_seconds),
    );
    return { heldSeconds, needed: sum(points, (point) => point.needed_machines) };
  });
}

export function slotSteps(jobs: Record<string, Series>): Steps {
  return stepsOf(jobs, (points, seconds) => {
    const slots = sum(points, (point) => point.reserved.cores);
    return { heldSeconds: slots * seconds, needed: slots };
  });
}

function stepsOf(
  jobs: Record<string, Series>,
  size: (points: Point[], seconds: number) => Pick<Step, "heldSeconds" | "needed">,
): Steps {
  const byTime = new Map<number, Map<string, Point>>();
  for (const [name, series] of Object.entries(jobs)) {
    for (const point of series.points) {
      byTime.set(point.at_unix_s, (byTime.get(point.at_unix_s) ?? new Map<string, Point>()).set(name, point));
    }
  }
  const steps = [...byTime].map(([at_unix_s, points]) => {
    const seconds = Math.max(...[...points.values()].map((point) => point.seconds));
    return { at_unix_s, seconds, points, ...size([...points.values()], seconds) };
  });
  return {
    step_seconds: Object.values(jobs)[0]?.step_seconds ?? 1,
    points: steps.sort((a, b) => a.at_unix_s - b.at_unix_s),
  };
}

export function fixedSizeOf(steps: Step[]): number {
  // A mean of equal whole numbers may come out a rounding error above them.
  return Math.max(1, ...steps.map(({ needed }) => Math.ceil(needed - 1e-9)));
}

export function accountOf(steps: Step[], fixedSize = fixedSizeOf(steps)): Account {
  const points = steps.flatMap((step) => [...step.points.values()]);
  const usedHours = (resource: keyof Resources) =>
    sum(points, (point) => point.used[resource] * point.seconds) / HOUR;
  return {
    seconds: sum(steps, (step) => step.seconds),
    heldHours: sum(steps, (step) => step.heldSeconds) / HOUR,
    fixedSize,
    // An outage is no saving, so time in which nothing was held does not count for the fixed size either.
    fixedHours: (fixedSize * sum(steps, (step) => Math.min(step.seconds, step.heldSeconds))) / HOUR,
    coreHours: usedHours("cores"),
    gigabyteHours: usedHours("memory_bytes") / GIGABYTE,
    jobSeconds: sum(points, (point) => point.seconds),
    missedSeconds: sum(points, (point) => Math.min(point.missed_seconds, point.seconds)),
  };
}

export function objectiveHeld({ jobSeconds, missedSeconds }: Account): number {
  return 1 - missedSeconds / jobSeconds;
}
