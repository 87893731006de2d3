/** Calls to the REST API. */

import { needsSignIn, token } from "./token";

/** A read that takes longer counts as a lost connection. Anything else returns only when its work is done. */
const READ_TIMEOUT_MS = 10_000;

export const STATUS = { unanswered: 0, notLeader: 307, refusedToken: 401, unknown: 404, changed: 412 };

export type Method = "GET" | "POST" | "PUT" | "DELETE";

export class Problem extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }

  static from(thrown: unknown): Problem {
    return thrown instanceof Problem ? thrown : new Problem("the server does not answer", STATUS.unanswered);
  }
}

interface Options {
  body?: object;
  headers?: Record<string, string>;
  timeoutMs?: number;
}

export async function call<T>(method: Method, path: string, options: Options = {}): Promise<T> {
  const { body, headers, timeoutMs = method === "GET" ? READ_TIMEOUT_MS : undefined } = options;
  const shown = token.get();
  const response = await fetch(`api/v1/${path}`, {
    method,
    headers: {
      ...headers,
      ...(shown && { Authorization: `Bearer ${shown}` }),
      ...(body && { "Content-Type": "application/json" }),
    },
    body: body && JSON.stringify(body),
    signal: timeoutMs === undefined ? null : AbortSignal.timeout(timeoutMs),
    cache: "no-store",
    redirect: "manual",
  });
  if (response.type === "opaqueredirect") throw new Problem("another nimbus leads now", STATUS.notLeader);
  if (response.ok) return (await response.json()) as T;
  if (response.status === STATUS.refusedToken) {
    if (shown === token.get()) needsSignIn.set(true);
    throw new Problem("the server did not take the token", response.status);
  }
  const refusal = (await response.json().catch(() => ({}))) as { error?: string };
  throw new Problem(refusal.error ?? `the server answered ${response.status}`, response.status);
}

export function jobPath(name: string): string {
  return `jobs/${encodeURIComponent(name)}`;
}
