/** How the server's verdict on a job is shown. The page makes no judgement of its own. */

import type { Report } from "./api/types";

export type Tone = "bad" | "warn" | "good" | "idle";
export const WORST_FIRST: Tone[] = ["bad", "warn", "good", "idle"];

export interface VerdictLook {
  tone: Tone;
  label: string;
}

const LOOKS = {
  ok: { tone: "good", label: "OK" },
  degraded: { tone: "warn", label: "Degraded" },
  stalled: { tone: "bad", label: "Stalled" },
  failed: { tone: "bad", label: "Failed" },
  finished: { tone: "idle", label: "Finished" },
  stopped: { tone: "idle", label: "Stopped" },
} as const;

export function lookOf({ state, health }: Pick<Report, "state" | "health">): VerdictLook {
  return LOOKS[state === "finished" || state === "stopped" ? state : health.verdict];
}

export function hasEnded({ state }: Pick<Report, "state">): boolean {
  return state !== "running" && state !== "recovering";
}
