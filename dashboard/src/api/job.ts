/** A job's report, log and script. After the first read, each asks only for what is new. */

import { useCallback } from "preact/hooks";
import { call, jobPath } from "./client";
import { type Poll, usePoll } from "./poll";
import type { JobScript, Logs, Report } from "./types";

const EVERY_MS = 1000;
const KEPT_RECORDS = 200;
/** A decision gets its outcome before two more have been made. */
const FRESH_RECORDS = 2;
const KEPT_LINES = 1000;

export function useReport(name: string): Poll<Report> {
  const read = async (known?: Report) => {
    const last = (count: number) => call<Report>("GET", `${jobPath(name)}?last=${count}`);
    if (!known) return last(KEPT_RECORDS);
    const report = await last(FRESH_RECORDS);
    // A move or a user's change may have undone a decision of any age.
    const isUnchanged =
      report.etag === known.etag && report.reconfiguration_count === known.reconfiguration_count;
    const decisions = isUnchanged && join(known.decisions, report.decisions);
    const reconfigurations = join(known.reconfigurations, report.reconfigurations);
    return decisions && reconfigurations ? { ...report, decisions, reconfigurations } : last(KEPT_RECORDS);
  };
  return usePoll(useCallback(read, [name]), EVERY_MS);
}

/** Gives nothing if some may lie between the two. */
function join<T extends { at_unix_s: number }>(known: T[], fresh: T[]): T[] | undefined {
  if (fresh.length < FRESH_RECORDS) return fresh;
  const overlap = known.findIndex((record) => record.at_unix_s === fresh[0]?.at_unix_s);
  return overlap < 0 ? undefined : [...known.slice(0, overlap), ...fresh].slice(-KEPT_RECORDS);
}

export function useLogs(name: string): Poll<Logs> {
  const read = async (known?: Logs) => {
    const after = (count: number) =>
      call<Logs>("GET", `${jobPath(name)}/logs?after=${count}&last=${KEPT_LINES}`);
    if (!known) return after(0);
    const fresh = await after(known.next);
    if (fresh.job !== known.job || fresh.next < known.next) return after(0);
    return { ...fresh, lines: [...known.lines, ...fresh.lines].slice(-KEPT_LINES) };
  };
  return usePoll(useCallback(read, [name]), EVERY_MS);
}

export function readScript(name: string): Promise<JobScript> {
  return call("GET", `${jobPath(name)}/script`);
}

/** It is read again when the job has changed. */
export function useScript({ name, etag }: Report): Poll<JobScript> {
  const read = async (known?: JobScript) => (known?.etag === etag ? known : readScript(name));
  return usePoll(useCallback(read, [name, etag]), EVERY_MS);
}
