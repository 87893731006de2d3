/** What a component's tasks add up to. */

import type { Component } from "../api/types";

export function stateBytes({ tasks }: Component): number {
  return tasks.reduce((sum, task) => sum + task.state_bytes, 0);
}

export function watermark({ tasks }: Component): number | null {
  const times = tasks.flatMap((task) => task.watermark_unix_s ?? []);
  return times.length > 0 ? Math.min(...times) : null;
}

/** It is 0 until the component has been measured. */
export function skew({ vitals }: Component): string {
  return vitals.skew > 0 ? `${vitals.skew.toFixed(1)}×` : "–";
}
