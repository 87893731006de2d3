/** Jobs for tests and benchmarks. */

const EVENTS = `
CREATE TABLE events (k INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
  WITH ('connector' = 'datagen', 'rows-per-second' = '500', 'fields.k.min' = '1', 'fields.k.max' = '20');`;

/** Its components are `events`, `window-1` and `counts`. */
export const COUNTS = `${EVENTS}
CREATE TABLE counts (k INT, n BIGINT) WITH ('connector' = 'blackhole');
INSERT INTO counts SELECT k, COUNT(*)
FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '1' SECOND)) GROUP BY window_start, window_end, k;`;

/** One source, and for each branch a window and a sink. */
export function branching(branches: number): string {
  const branch = (_: unknown, at: number) => `
CREATE TABLE counts_${at} (k INT, n BIGINT) WITH ('connector' = 'blackhole');
INSERT INTO counts_${at} SELECT k, COUNT(*)
FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '${at + 1}' SECOND)) GROUP BY window_start, window_end, k;`;
  return EVENTS + Array.from({ length: branches }, branch).join("");
}

/** Far more rows than one executor can put into so many windows. Its components are as in `COUNTS`. */
export const OVERLOADED = `
SET 'optimizer.policy' = 'off'; SET 'slo.latency' = '100 ms'; SET 'source.rate' = '5000000';
CREATE TABLE events (k INT, v INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
  WITH ('connector' = 'datagen', 'fields.k.min' = '1', 'fields.k.max' = '2000', 'fields.v.min' = '1', 'fields.v.max' = '50');
CREATE TABLE counts (k INT, n BIGINT) WITH ('connector' = 'blackhole');
INSERT INTO counts SELECT k, COUNT(DISTINCT v)
FROM TABLE(HOP(TABLE events, DESCRIPTOR(ts), INTERVAL '0.1' SECOND, INTERVAL '5' SECOND)) GROUP BY window_start, window_end, k;`;

/** It keeps other state than `COUNTS` does. */
export const LONGER_COUNTS = COUNTS.replace("DESCRIPTOR(ts), INTERVAL '1'", "DESCRIPTOR(ts), INTERVAL '2'");

export function csvTable(name: string, columns: string, path: string): string {
  return `CREATE TABLE ${name} (${columns}) WITH ('connector' = 'filesystem', 'path' = '${path}', 'format' = 'csv');\n`;
}
