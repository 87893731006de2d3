/** The history of one job, or of all. After the first read, each asks only for its latest steps. */

import { useCallback } from "preact/hooks";
import { call, jobPath } from "./client";
import { type Poll, usePoll } from "./poll";
import type { Series } from "./types";

export type SeriesByJob = Record<string, Series>;

const JOB_EVERY_MS = 1000;
const CLUSTER_EVERY_MS = 5000;
/** A week of a hundred jobs is tens of megabytes. */
const CLUSTER_TIMEOUT_MS = 60_000;

export function useHistory(name: string, seconds: number): Poll<Series> {
  const read = async (known?: Series) => {
    const since = (from: number) =>
      call<Series>("GET", `${jobPath(name)}/history?seconds=${seconds}&from=${from}`);
    if (!known) return since(0);
    const from = latest(known);
    const fresh = await since(from);
    return fresh.job === known.job ? after(latest(fresh) - seconds, join(known, fresh, from)) : since(0);
  };
  return usePoll(useCallback(read, [name, seconds]), JOB_EVERY_MS);
}

/** All are cut to the same period, which ends at the latest point of any. */
export function useClusterHistory(seconds: number): Poll<SeriesByJob> {
  const read = async (known: SeriesByJob = {}) => {
    // One job may begin a step before another has ended the last.
    const from = Math.max(0, ...Object.values(known).map((series) => latest(series) - series.step_seconds));
    const path = `history?seconds=${seconds}&from=${from}`;
    const fresh = await call<SeriesByJob>("GET", path, { timeoutMs: CLUSTER_TIMEOUT_MS });
    const start = Math.max(0, ...Object.values(fresh).map(latest)) - seconds;
    const joined = Object.entries(fresh).map(
      ([name, series]) => [name, after(start, join(known[name], series, from))] as const,
    );
    return Object.fromEntries(joined);
  };
  return usePoll(useCallback(read, [seconds]), CLUSTER_EVERY_MS);
}

function latest({ points }: Series): number {
  return points.at(-1)?.at_unix_s ?? 0;
}

function join(known: Series | undefined, fresh: Series, from: number): Series {
  if (known?.job !== fresh.job) return fresh;
  return { ...fresh, points: [...known.points.filter((point) => point.at_unix_s < from), ...fresh.points] };
}

function after(start: number, series: Series): Series {
  return { ...series, points: series.points.filter((point) => point.at_unix_s >= start) };
}
