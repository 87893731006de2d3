/** A job's stored history, in the format of `server/src/job_handle/archive.rs`. */

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { xxhash3 } from "hash-wasm";
import type { Site } from "./site";

const VERSION = 2;
const CHECKSUM_BYTES = 8;

type Resources = [cores: number, bytes: number];

export type StoredPoint = [
  start: number,
  times: [seconds: number, missed: number, ofMachines: number],
  rates: [due: number, read: number],
  amounts: [used: Resources, reserved: Resources],
  waiting: [backlog: number, latencyMs: number | null, objectiveMs: number],
  sizes: [executors: number, neededMachines: number],
  machines: Record<string, Resources>,
];

export interface Archive {
  /** For steps of 1 s, 20 s and 10 min. */
  points: [StoredPoint[], StoredPoint[], StoredPoint[]];
  log: string[];
}

export function storedHistory(site: Site, storage: string, id: string): Archive {
  const bytes = readFileSync(join(site.folder, storage, "history", id));
  return JSON.parse(bytes.subarray(1, -CHECKSUM_BYTES).toString()) as Archive;
}

export async function storeHistory(site: Site, storage: string, id: string, archive: Archive): Promise<void> {
  const body = Buffer.concat([Buffer.of(VERSION), Buffer.from(JSON.stringify(archive))]);
  const checksum = Buffer.from(await xxhash3(body), "hex").reverse();
  writeFileSync(join(site.folder, storage, "history", id), Buffer.concat([body, checksum]));
}
