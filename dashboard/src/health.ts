/** Says in one sentence whether a job needs anyone, and which component to look at. */

import type { JobSummary, Report } from "./api/types";

export type Tone = "bad" | "warn" | "good" | "idle";
export const WORST_FIRST: Tone[] = ["bad", "warn", "good", "idle"];

export interface Health {
  tone: Tone;
  label: string;
  why: string;
  culprit: string | null;
}

type Signs = Pick<
  JobSummary,
  "state" | "error" | "objective_met" | "bottleneck" | "trouble" | "sheds_accuracy"
>;

export function healthOf({
  state,
  error,
  objective_met,
  bottleneck,
  trouble,
  sheds_accuracy,
}: Signs): Health {
  const health = (tone: Tone, label: string, why = "", culprit: string | null = null) => ({
    tone,
    label,
    why,
    culprit,
  });
  if (state === "failed") return health("bad", "Failed", error ?? "");
  if (state === "finished") return health("idle", "Finished");
  if (state === "stopped") return health("idle", "Stopped");
  if (state === "recovering") return health("warn", error === null ? "Starting" : "Recovering", error ?? "");
  if (trouble) return health("bad", "In trouble", trouble.join(": "), trouble[0]);
  const blame = bottleneck === null ? "" : `The bottleneck is ${bottleneck}.`;
  if (!objective_met) return health("bad", "Objective missed", blame, bottleneck);
  if (sheds_accuracy) return health("warn", "Accuracy lowered", blame, bottleneck);
  return health("good", "Objective met", blame, bottleneck);
}

export function signsOf(report: Report): Signs {
  const troubled = report.components.find((component) => component.trouble !== null);
  return {
    ...report,
    trouble: troubled ? [troubled.id, troubled.trouble ?? ""] : null,
    sheds_accuracy: report.accuracy.some((parameter) => parameter.value !== parameter.most_accurate),
  };
}

export function hasEnded({ state }: Pick<Report, "state">): boolean {
  return state !== "running" && state !== "recovering";
}
