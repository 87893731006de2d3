/** Calls to the REST API, and the token that they show. */

const KEY = "isobar.token";
/** A read that takes longer counts as a lost connection. Anything else returns only when its work is done. */
const READ_TIMEOUT_MS = 10_000;

export const token = {
  get: () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  set(value: string, remember: boolean) {
    token.forget();
    (remember ? localStorage : sessionStorage).setItem(KEY, value);
  },
  forget() {
    sessionStorage.removeItem(KEY);
    localStorage.removeItem(KEY);
  },
};

export class Problem extends Error {
  /** The status is 0 if there was no answer. */
  constructor(
    message: string,
    readonly status = 0,
  ) {
    super(message);
  }

  static from(thrown: unknown): Problem {
    return thrown instanceof Problem ? thrown : new Problem("the server does not answer");
  }
}

export async function call<T>(
  method: "GET" | "POST" | "PUT" | "DELETE",
  path: string,
  body?: object,
): Promise<T> {
  const shown = token.get();
  const response = await fetch(`api/v1/${path}`, {
    method,
    headers: {
      ...(shown && { Authorization: `Bearer ${shown}` }),
      ...(body && { "Content-Type": "application/json" }),
    },
    body: body && JSON.stringify(body),
    signal: method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : null,
    cache: "no-store",
    redirect: "manual",
  });
  if (response.type === "opaqueredirect") {
    throw new Problem("this nimbus no longer leads; reload the page to go to the one that does", 307);
  }
  if (response.ok) return (await response.json()) as T;
  const refusal = (await response.json().catch(() => ({}))) as { error?: string };
  throw new Problem(refusal.error ?? `the server answered ${response.status}`, response.status);
}

export function jobPath(name: string): string {
  return `jobs/${encodeURIComponent(name)}`;
}
