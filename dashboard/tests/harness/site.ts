/** A temporary folder, and real processes that run in it on loopback. */

import { type ChildProcess, spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import type { Report } from "../../src/api/types";

export const ROOT = resolve(import.meta.dirname, "../../..");
/** Only a test that would otherwise hang takes this long. */
export const PATIENCE_MS = 120_000;

const ISOBAR = resolve(
  ROOT,
  process.env.ISOBAR_BINARY ?? join(process.env.CARGO_TARGET_DIR ?? "target", "debug/isobar"),
);

/** What is called back when a test, or a benchmark, is over. */
export interface Scope {
  after: (tidy: () => unknown) => void;
}

/** Looks until there is something. A look that throws has found nothing. */
export async function waitFor<T>(
  what: string,
  look: () => Promise<T | undefined | false> | T | undefined | false,
): Promise<T> {
  const deadline = Date.now() + PATIENCE_MS;
  let cause: unknown;
  while (Date.now() < deadline) {
    try {
      const found = await look();
      if (found !== undefined && found !== false) return found;
    } catch (thrown) {
      cause = thrown;
    }
    await setTimeout(100);
  }
  throw new Error(`gave up waiting for ${what}`, { cause });
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

export class Process {
  log = "";
  readonly exit: Promise<number | null>;

  constructor(readonly child: ChildProcess) {
    const keep = (text: unknown) => (this.log = (this.log + String(text)).slice(-100_000));
    child.stderr?.on("data", keep);
    child.on("error", keep);
    this.exit = new Promise((done) => child.on("close", done));
  }

  /** The first group of the first match in what it has logged. */
  says(pattern: RegExp): Promise<string> {
    return waitFor(`a process to say ${pattern.source}`, () => {
      const match = pattern.exec(this.log);
      if (!match) throw new Error(`it said: ${this.log}`);
      return match[1] ?? match[0];
    });
  }

  async end(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    this.child.kill(signal);
    await this.exit;
  }
}

export class Server {
  constructor(
    readonly process: Process,
    readonly url: string,
    readonly token?: string,
  ) {}

  fetch(path: string, method = "GET", body?: object): Promise<Response> {
    const headers = {
      "Content-Type": "application/json",
      ...(this.token && { Authorization: `Bearer ${this.token}` }),
    };
    return fetch(this.url + path, { method, headers, body: body && JSON.stringify(body) });
  }

  async call<T>(method: string, path: string, body?: object): Promise<T> {
    const response = await this.fetch(`/api/v1/${path}`, method, body);
    if (!response.ok) throw new Error(`${method} ${path}: ${await response.text()}`);
    return (await response.json()) as T;
  }

  async submit(name: string, text: string, settings: Record<string, string> = {}): Promise<void> {
    await this.call("POST", "jobs", { name, script: { text, settings } });
  }

  /** Waits for a report of the job that passes the check. */
  report(name: string, check: (report: Report) => boolean = () => true): Promise<Report> {
    return waitFor(`${name} to pass ${check.toString()}`, async () => {
      const report = await this.call<Report>("GET", `jobs/${name}`);
      return check(report) && report;
    });
  }
}

type Options = Pick<SpawnOptions, "cwd" | "uid" | "gid"> & { killSignal?: NodeJS.Signals };

export class Site {
  readonly folder = mkdtempSync(join(tmpdir(), "isobar-"));
  private readonly processes: { started: Process; lastSignal?: NodeJS.Signals }[] = [];

  constructor(
    scope: Scope,
    /** For the processes that are started from now on. */
    public token?: string,
  ) {
    scope.after(async () => {
      await Promise.all(this.processes.map(({ started, lastSignal }) => started.end(lastSignal)));
      rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
    });
  }

  write(name: string, text: string): void {
    writeFileSync(join(this.folder, name), text);
  }

  start(program: string, args: string[], { killSignal, ...options }: Options = {}): Process {
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("ISOBAR_"));
    const env = { ...Object.fromEntries(inherited), XDG_DATA_HOME: this.folder, ISOBAR_TOKEN: this.token };
    const started = new Process(
      spawn(program, args, { cwd: this.folder, env, stdio: ["ignore", "ignore", "pipe"], ...options }),
    );
    this.processes.push({ started, lastSignal: killSignal });
    return started;
  }

  /** Waits until the program has ended, which it must do without an error. */
  async run(program: string, args: string[], options?: Options): Promise<void> {
    const started = this.start(program, args, options);
    if ((await started.exit) !== 0) throw new Error(`${program} failed: ${started.log}`);
  }

  /** Starts an isobar command that says where it listens. */
  async isobar(...args: string[]): Promise<Server> {
    const started = this.start(ISOBAR, args);
    return new Server(started, await started.says(/(https?:\/\/127\.0\.0\.1:\d+)\D/), this.token);
  }

  serve(port = 0, ...args: string[]): Promise<Server> {
    return this.isobar("serve", "--listen", `127.0.0.1:${port}`, "--slots", "128", ...args);
  }
}
