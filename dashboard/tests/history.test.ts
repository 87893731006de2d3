import assert from "node:assert/strict";
import { test } from "node:test";
import type { Series } from "../src/api/types";
import { toCsv } from "../src/cost/csv";
import { cells, exported, follow, panel, press, tile, verdict, visit } from "./harness/browser";
import { storedHistory, storeHistory, type StoredPoint } from "./harness/history";
import { COUNTS, csvTable } from "./harness/scripts";
import { freePort, Site, waitFor } from "./harness/site";

const STORAGE = "isobar-state";
const STEP = 600;
const STEPS_A_DAY = 144;
/** Monday, 5 January 2026, at 00:00 UTC. */
const MONDAY = Date.UTC(2026, 0, 5) / 1000;

/** A week, with the machines that `load` gives for each hour of the day. */
function week(load: (hour: number) => { machines: string[]; needed: number }): StoredPoint[] {
  return Array.from({ length: 7 * STEPS_A_DAY }, (_, at) => {
    const { machines, needed } = load(((at % STEPS_A_DAY) * STEP) / 3600);
    const each: [number, number] = [(2 * needed) / machines.length, 2 ** 30];
    const all: [number, number] = [2 * needed, machines.length * 2 ** 30];
    return [
      MONDAY + at * STEP,
      [STEP, 0, STEP * machines.length],
      [needed * 1e5, needed * 1e5],
      [all, all],
      [0, 20, 1000],
      [machines.length * 2, needed],
      Object.fromEntries(machines.map((name) => [name, each])),
    ];
  });
}

test("after a crash, the page has the charts, decisions, failures and log, and the outage is missed time", async (t) => {
  const [site, port] = [new Site(t), await freePort()];
  const server = await site.serve(port);
  site.write("in.csv", "ten\n");
  await server.submit("failing", `${csvTable("lines", "n INT", "in.csv")}SELECT n FROM lines`);
  await server.submit("counts", COUNTS, { "parallelism.default": "4", "slo.latency": "1 min" });
  const { id, decisions } = await server.report("counts", (report) => report.decisions.length > 0);
  const reason = decisions[0]?.reason ?? "";
  await waitFor("the move to be stored", () =>
    storedHistory(site, STORAGE, id).log.some((line) => line.includes(reason)),
  );
  await server.report("failing", ({ state }) => state === "failed");
  const before = await server.call<Series>("GET", "jobs/counts/history");
  await server.process.end();
  const { page, assertQuiet } = await visit(t, "about:blank", server.url);
  const restarted = await site.serve(port);

  await page.goto(`${server.url}/#/jobs/counts/optimizer`);
  await panel(page, "Decisions").getByText(reason).first().waitFor();
  await follow(page, "Events");
  await panel(page, "Log").getByText(reason).waitFor();
  await follow(page, "Overview");
  await page.getByRole("img", { name: "Objective missed over time" }).waitFor();
  await tile(page, "Latency, p99").filter({ hasNotText: "held 100%" }).waitFor();
  const after = await restarted.call<Series>("GET", "jobs/counts/history");
  assert.equal(after.points[0]?.at_unix_s, before.points[0]?.at_unix_s);
  await page.goto(`${server.url}/#/jobs/failing/events`);
  assert.match((await cells(panel(page, "Errors")))[0]?.join(" ") ?? "", /UTC lines .*ten/s);
  assertQuiet();
});

test("a job that takes another's name does not show that one's log", async (t) => {
  const server = await new Site(t).serve();
  await server.submit("printing", "SELECT 'from the first'");
  const { page, assertQuiet } = await visit(t, `${server.url}/#/jobs/printing/events`);
  await panel(page, "Log").getByText("from the first").waitFor();
  await verdict(page, "Finished");
  await server.submit("printing", "SELECT * FROM (VALUES ('from the second'), ('and'), ('more'), ('lines'))");
  await panel(page, "Log").getByText("from the second").waitFor();
  assert.doesNotMatch(await panel(page, "Log").innerText(), /from the first/);
  assertQuiet();
});

test("a week of history gives the cost of each job and of the cluster", async (t) => {
  const site = new Site(t);
  const server = await site.serve();
  const weeks = {
    daily: week((hour) =>
      hour < 6 ? { machines: ["east", "west", "north"], needed: 2.75 } : { machines: ["east"], needed: 0.25 },
    ),
    "007": week(() => ({ machines: ["east"], needed: 0.5 })),
  };
  const ids = new Map<string, StoredPoint[]>();
  for (const [name, points] of Object.entries(weeks)) {
    await server.submit(name, COUNTS);
    await server.call("POST", `jobs/${name}/stop`);
    const { id } = await server.report(name);
    await waitFor("its history to be stored", () => storedHistory(site, STORAGE, id));
    ids.set(id, points);
  }
  await server.process.end();
  for (const [id, points] of ids) {
    await storeHistory(site, STORAGE, id, { ...storedHistory(site, STORAGE, id), points: [[], [], points] });
  }

  const { page, assertQuiet } = await visit(t, `${(await site.serve()).url}/#/jobs/daily/cost`);
  const account = () => cells(page.getByRole("table", { name: "Cost" }));
  await press(page, "7d");
  await page.getByText(/Between 5 Jan 2026.*00:00:00 UTC and 12 Jan 2026.*00:00:00 UTC/).waitFor();
  await page.getByLabel("Price of a machine-hour").fill("2");
  await tile(page, "Saved")
    .filter({ hasText: /50%.*504\.00/ })
    .waitFor();
  assert.deepEqual(await account(), [
    ["As it ran", "1.5", "252", "504.00"],
    ["At a fixed size", "3", "504", "1,008.00"],
  ]);
  const steps = await exported(page, "Over time");
  const total = (column: string) => Math.round(steps.reduce((sum, step) => sum + Number(step[column]), 0));
  assert.deepEqual(["machine_hours_held", "machine_hours_fixed", "cost_held"].map(total), [252, 504, 504]);
  assert.equal(steps[0]?.time_utc, "2026-01-05 00:00:00");
  await page.getByLabel("Price at a fixed size").fill("0.5");
  await tile(page, "More than a fixed size").getByText("100%").waitFor();
  await page.getByLabel("Price at a fixed size").fill("");

  await follow(page, "Cluster cost");
  await press(page, "7d");
  await panel(page, "Machine east").getByText("007").first().waitFor();
  assert.deepEqual(await account(), [
    ["As it ran", "1.5", "252", "504.00"],
    ["At a fixed size", "4", "672", "1,344.00"],
  ]);
  assert.equal(await panel(page, "Machine west").getByText("007").count(), 0);
  const jobs = await exported(page, "By job");
  assert.deepEqual(
    jobs.map((row) => [row.job, row.machine_hours_held]),
    [
      [`"'007"`, "168"],
      [`"daily"`, "252"],
    ],
  );

  await follow(page, "007");
  await tile(page, "Saved").getByText("Nothing").waitFor();
  await follow(page, "Overview");
  await page.getByRole("img", { name: "Latency over time" }).waitFor();
  assertQuiet();
});

test("an export keeps as text the names that a spreadsheet would convert", () => {
  const cell = (job: string) => toCsv([{ job }]).split("\r\n")[1];
  for (const name of ["=1+1", "-x", "@a", "1e5", "2026-01-05", "TRUE", "mar-1", "Sept2"]) {
    assert.equal(cell(name), `"'${name}"`);
  }
  assert.deepEqual(["orders-1", 'a "b", c'].map(cell), [`"orders-1"`, '"a ""b"", c"']);
});
