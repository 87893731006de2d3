import type { Component, Report } from "../api/types";
import { hasEnded, lookOf, type VerdictLook } from "../health";

/** The verdict, on the component that it blames. Being the bottleneck is no fault in itself. */
export function flagOf({ id, trouble }: Component, report: Report): VerdictLook | undefined {
  if (id === report.health.component && report.health.verdict !== "ok") return lookOf(report);
  if (hasEnded(report)) return undefined;
  if (trouble !== null) return { tone: "warn", label: "In trouble" };
  return id === report.bottleneck ? { tone: "idle", label: "Bottleneck" } : undefined;
}
