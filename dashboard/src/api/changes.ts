/** The calls that change a job. Each applies only to the job as the user saw it. */

import { announce } from "../notices";
import { call, jobPath, type Method, Problem, STATUS } from "./client";
import type { Answer, Report, Script, StateChanges } from "./types";

export type SeenJob = Pick<Report, "name" | "etag">;

/** A request that gives a job another script: an update, or a rollback. */
export interface Replacement {
  method: Method;
  path: string;
  body: object;
}

export const ROLLBACK: Replacement = { method: "POST", path: "/rollback", body: {} };

export function update(script: Script, reset: string[] = []): Replacement {
  return { method: "PUT", path: "", body: { script, reset } };
}

export function changeJob(job: SeenJob, method: Method, path: string, body?: object): Promise<Answer> {
  return outcome(call(method, jobPath(job.name) + path, { body, headers: { "If-Match": job.etag } }));
}

/** It is refused as `changed` if any job has the name. */
export function submitJob(name: string, script: Script): Promise<Answer> {
  return outcome(call("POST", "jobs", { body: { name, script }, headers: { "If-None-Match": "*" } }));
}

export async function dryRun(job: SeenJob, { method, path, body }: Replacement): Promise<StateChanges> {
  const options = { body: { ...body, dry_run: true }, headers: { "If-Match": job.etag } };
  return (await call<{ changes: StateChanges }>(method, jobPath(job.name) + path, options)).changes;
}

async function outcome(request: Promise<Answer>): Promise<Answer> {
  try {
    const answer = await request;
    for (const warning of answer.warnings) announce("warn", answer.name, warning);
    return answer;
  } catch (thrown) {
    if (thrown instanceof Problem) throw thrown;
    const doubt = "no answer came, so this may or may not have been done; check the job before you try again";
    throw new Problem(doubt, STATUS.unanswered);
  }
}
