/** A temporary folder, and real processes that run in it on loopback. */

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";

export const ROOT = resolve(import.meta.dirname, "../../..");
/** Only a test that would otherwise hang takes this long. */
export const PATIENCE_MS = 90_000;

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
}

export class Site {
  readonly folder = mkdtempSync(join(tmpdir(), "isobar-"));
  private readonly processes: Process[] = [];

  constructor(
    scope: Scope,
    readonly token?: string,
  ) {
    scope.after(async () => {
      await Promise.all(this.processes.map((process) => process.end()));
      rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
    });
  }

  write(name: string, text: string): void {
    writeFileSync(join(this.folder, name), text);
  }

  start(program: string, args: string[]): Process {
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("ISOBAR_"));
    const env = { ...Object.fromEntries(inherited), XDG_DATA_HOME: this.folder, ISOBAR_TOKEN: this.token };
    const started = new Process(
      spawn(program, args, { cwd: this.folder, env, stdio: ["ignore", "ignore", "pipe"] }),
    );
    this.processes.push(started);
    return started;
  }

  /** Starts an isobar command that says where it listens. */
  async isobar(...args: string[]): Promise<Server> {
    const started = this.start(ISOBAR, args);
    return new Server(started, await started.says(/(http:\/\/127\.0\.0\.1:\d+)\D/), this.token);
  }

  serve(port = 0): Promise<Server> {
    return this.isobar("serve", "--listen", `127.0.0.1:${port}`, "--slots", "128");
  }

  /** Returns its address. */
  async zookeeper(): Promise<string> {
    const port = await freePort();
    this.write(
      "zoo.cfg",
      `tickTime=500\ndataDir=./zoo\nclientPortAddress=127.0.0.1\nclientPort=${port}\nadmin.enableServer=false\n`,
    );
    const jars = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar";
    const server = this.start("java", [
      "-Xmx128m",
      "-cp",
      jars,
      "org.apache.zookeeper.server.ZooKeeperServerMain",
      "./zoo.cfg",
    ]);
    await server.says(/binding to port/);
    return `127.0.0.1:${port}`;
  }
}
