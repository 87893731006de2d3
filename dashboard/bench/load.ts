/**
 * Measures the page against a server with 100 jobs, of which one has over 50 components: how soon each view
 * shows, how long it keeps the browser from answering, and what it costs the server. Needs Linux.
 */

import { readFileSync } from "node:fs";
import type { Page } from "playwright-core";
import type { Report } from "../src/api/types";
import { panel, visit } from "../tests/harness/browser";
import { branching, COUNTS } from "../tests/harness/scripts";
import { type Scope, type Server, Site } from "../tests/harness/site";

const JOBS = 100;
const BRANCHES = 25;
const WATCH_SECONDS = 15;
const COPIES = 20;
const VIEWS = [
  ["Cluster", "#/", "Jobs"],
  ["Job", "#/jobs/large", "Topology"],
  ["Optimizer", "#/jobs/large/optimizer", "Decisions"],
  ["Cost", "#/jobs/large/cost", "Over time"],
  ["Events", "#/jobs/large/events", "Log"],
] as const;

/** Of the server's process, without its workers. */
function cpuSeconds({ process: { child } }: Server): number {
  const fields =
    readFileSync(`/proc/${child.pid ?? 0}/stat`, "utf8")
      .split(") ")[1]
      ?.split(" ") ?? [];
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

/**
 * The CPU time that these requests take. With so many jobs, the server's own work varies by more than that, so
 * many copies are sent at once. Its own work meanwhile is counted too, which makes this an upper bound.
 */
async function costOf(server: Server, paths: string[]): Promise<number> {
  const before = cpuSeconds(server);
  const replay = async () => {
    for (const path of paths) await (await server.fetch(path)).arrayBuffer();
  };
  await Promise.all(Array.from({ length: COPIES }, replay));
  return (cpuSeconds(server) - before) / COPIES;
}

/** The longest that the page's thread was busy without a break. The browser reports none under 50 ms. */
function longestTask(page: Page): Promise<number> {
  return page.evaluate(async (seconds) => {
    const durations = [0];
    new PerformanceObserver((list) =>
      durations.push(...list.getEntries().map((task) => task.duration)),
    ).observe({ type: "longtask" });
    await new Promise((done) => window.setTimeout(done, seconds * 1000));
    return Math.max(...durations);
  }, WATCH_SECONDS);
}

async function measure(scope: Scope): Promise<void> {
  const server = await new Site(scope).serve();
  await server.submit("large", branching(BRANCHES), { "parallelism.default": "2", "source.rate": "50" });
  for (let at = 1; at < JOBS; at++) await server.submit(`job-${at}`, COUNTS, { "source.rate": "5" });
  const { components } = await server.call<Report>("GET", "jobs/large");
  console.log(`${JOBS} jobs, and the largest has ${components.length} components.`);

  const { page, assertQuiet } = await visit(scope, `${server.url}/healthz`);
  const paths: string[] = [];
  page.on("request", (request) => paths.push(request.url().slice(server.url.length)));
  const rows = [];
  for (const [view, link, title] of VIEWS) {
    const asked = performance.now();
    await page.goto(`${server.url}/${link}`);
    await panel(page, title).waitFor();
    const shown = performance.now();
    paths.length = 0;
    const stall = await longestTask(page);
    const seconds = (performance.now() - shown) / 1000;
    await page.goto("about:blank");
    rows.push({
      view,
      "shown after, ms": Math.round(shown - asked),
      "longest task, ms": stall === 0 ? "under 50" : stall,
      "requests a second": Number((paths.length / seconds).toFixed(1)),
      "% of a server's core, at most": Number((((await costOf(server, paths)) / seconds) * 100).toFixed(2)),
    });
  }
  console.table(rows);
  assertQuiet(/404/);
}

const tidying: (() => unknown)[] = [];
try {
  await measure({ after: (tidy) => tidying.unshift(tidy) });
} finally {
  for (const tidy of tidying) await tidy();
}
