/** A job's report, history and log. After the first read, each asks only for what is new. */

import { useCallback } from "preact/hooks";
import { call, jobPath } from "./client";
import { type Poll, usePoll } from "./poll";
import type { Logs, Report, Series } from "./types";

const EVERY_MS = 1000;
const KEPT_RECORDS = 200;
/** A decision gets its outcome, or is undone, before two more have been made. */
const FRESH_RECORDS = 2;
const KEPT_LINES = 1000;

export function useReport(name: string): Poll<Report> {
  const read = async (known?: Report) => {
    const last = (count: number) => call<Report>("GET", `${jobPath(name)}?last=${count}`);
    if (!known) return last(KEPT_RECORDS);
    const report = await last(FRESH_RECORDS);
    const reconfigurations = join(known.reconfigurations, report.reconfigurations);
    const decisions = join(known.decisions, report.decisions);
    return reconfigurations && decisions ? { ...report, reconfigurations, decisions } : last(KEPT_RECORDS);
  };
  return usePoll(useCallback(read, [name]), EVERY_MS);
}

/** Gives nothing if some may lie between the two. */
function join<T extends { at_unix_s: number }>(known: T[], fresh: T[]): T[] | undefined {
  if (fresh.length < FRESH_RECORDS) return fresh;
  const overlap = known.findIndex((record) => record.at_unix_s === fresh[0]?.at_unix_s);
  return overlap < 0 ? undefined : [...known.slice(0, overlap), ...fresh].slice(-KEPT_RECORDS);
}

export function useHistory(name: string, seconds: number): Poll<Series> {
  const read = async (known?: Series) => {
    const from = known?.points.at(-1)?.at_unix_s ?? 0;
    const fresh = await call<Series>("GET", `${jobPath(name)}/history?seconds=${seconds}&from=${from}`);
    const start = (fresh.points.at(-1)?.at_unix_s ?? Infinity) - seconds;
    const kept = known?.points.filter((point) => point.at_unix_s >= start && point.at_unix_s < from) ?? [];
    return { ...fresh, points: [...kept, ...fresh.points] };
  };
  return usePoll(useCallback(read, [name, seconds]), EVERY_MS);
}

export function useLogs(name: string): Poll<Logs> {
  const read = async (known: Logs = { lines: [], next: 0 }) => {
    const fresh = await call<Logs>("GET", `${jobPath(name)}/logs?after=${known.next}&last=${KEPT_LINES}`);
    const kept = fresh.next < known.next ? [] : known.lines;
    return { ...fresh, lines: [...kept, ...fresh.lines].slice(-KEPT_LINES) };
  };
  return usePoll(useCallback(read, [name]), EVERY_MS);
}
