import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import type { Report } from "../src/api/types";
import { cells, follow, panel, press, verdict, visit, writeSql } from "./harness/browser";
import { COUNTS, OVERLOADED } from "./harness/scripts";
import { Site, waitFor } from "./harness/site";

test("a user submits a query, watches the optimizer rescale it, reads why, and stops it", async (t) => {
  const server = await new Site(t).serve();
  const { page, assertQuiet } = await visit(t, server.url);
  await follow(page, "Write a query");
  await writeSql(page, `SET 'parallelism.default' = '4';${COUNTS}`);
  await page.getByLabel("Job name").fill("counts");
  await press(page, "Submit");

  const window = panel(page, "Topology").getByRole("button", { name: /window-1/ });
  await window.filter({ hasText: "× 1" }).waitFor();
  await follow(page, "Optimizer");
  const decision = panel(page, "Decisions").locator("details", { hasText: /window-1 from 4 to \d/ });
  const { decisions } = await server.call<Report>("GET", "jobs/counts");
  const made = decisions.find(({ reason }) => reason.includes("window-1 from 4"));
  assert.ok(made);
  assert.match(made.reason, /, because /);
  await decision.getByText(made.reason).click();
  const outcome = await cells(decision.getByRole("table", { name: "Predicted and measured" }));
  assert.match(outcome.at(-1)?.[0] ?? "", /^Measured over/);
  assert.equal(
    await decision.getByRole("table", { name: "Candidates" }).locator("tbody tr").count(),
    made.candidates.length,
  );
  assert.equal((await cells(panel(page, "Models of CPU"))).length, 4);

  await press(page, "Stop");
  await press(page.getByRole("dialog"), "Stop");
  await verdict(page, "Stopped");
  await page.getByText(/Its last savepoint is .*counts-/).waitFor();
  assertQuiet();

  await press(page, "Forget");
  await press(page.getByRole("dialog"), "Forget");
  await page.getByText("There are no jobs yet").waitFor();
  // The page may have asked after the job just as it was forgotten.
  assertQuiet(/status of 404/);
});

test("the keyboard alone pauses the optimizer, rescales, and changes the objective", async (t) => {
  const site = new Site(t);
  const server = await site.serve();
  await server.submit("counts", COUNTS);
  const { page, assertQuiet } = await visit(t, `${server.url}/#/jobs/counts`);
  const tabTo = async (name: string) => {
    const target = page.getByRole("button", { name, exact: true });
    await waitFor(`the focus to reach ${name}`, async () => {
      await page.keyboard.press("Tab");
      return target.evaluate((button) => button === document.activeElement);
    });
    await page.keyboard.press("Enter");
  };
  const answer = async (text: string) => {
    await page.getByRole("dialog").waitFor();
    await page.keyboard.press("ControlOrMeta+a");
    await page.keyboard.type(text);
    await page.keyboard.press("Enter");
  };
  const closed = () => page.getByRole("dialog").waitFor({ state: "detached" });

  await tabTo("Change objective");
  await answer("0");
  await page.getByRole("alert").getByText("the latency must be above 0").waitFor();
  await answer("80");
  await closed();
  await page.getByText("objective 80 ms").waitFor();
  await waitFor("a linger that fits the objective", async () => {
    return (await server.call<Report>("GET", "jobs/counts")).shape.linger_ms < 80;
  });

  await tabTo("Pause optimizer");
  await page.getByText("The optimizer is paused").waitFor();
  await page.getByRole("button", { name: "Resume optimizer", disabled: false }).waitFor();
  await tabTo("Rescale");
  await answer("3");
  await closed();
  await panel(page, "Topology")
    .getByRole("button", { name: /pinned × 3/ })
    .waitFor();
  assertQuiet(/status of 400/);

  await server.process.end();
  const restarted = await site.serve();
  const { objective, optimizer, restarts } = await waitFor("the job to run again", async () => {
    const report = await restarted.call<Report>("GET", "jobs/counts");
    return report.state === "running" && report;
  });
  assert.deepEqual([objective.latency_ms, optimizer.frozen, restarts], [80, true, 0]);
});

test("a job that falls behind comes first, with its bottleneck named", async (t) => {
  const server = await new Site(t).serve();
  await server.submit("a-calm-one", COUNTS, { "slo.latency": "1 min" });
  await server.submit("swamped", OVERLOADED);
  const { page, assertQuiet } = await visit(t, server.url);
  const first = panel(page, "Jobs").locator("tbody tr").first();
  await first.filter({ hasText: /swamped.*Objective missed.*The bottleneck is window-1/ }).waitFor();
  assert.deepEqual(
    (await cells(panel(page, "Workers"))).map((row) => row[1]),
    ["a-calm-one", "swamped"],
  );

  await follow(page, "swamped");
  await verdict(page, "Objective missed. The bottleneck is window-1.");
  await page.getByRole("button", { name: /Bottleneck.*window-1/ }).click();
  await panel(page, "Executors of window-1").waitFor();
  await page.reload();
  assert.equal((await cells(panel(page, "Executors of window-1"))).length, 1);
  assertQuiet();
});

test("history outlasts the page, and its CSV adds up against the user's baseline", async (t) => {
  const server = await new Site(t).serve();
  await server.submit("counts", COUNTS, {
    "optimizer.policy": "off",
    "execution.checkpointing.interval": "500 ms",
  });
  await waitFor(
    "some history",
    async () => (await server.call<Report>("GET", "jobs/counts")).usage.seconds > 4,
  );
  const { usage } = await server.call<Report>("POST", "jobs/counts/stop");

  const { page, assertQuiet } = await visit(t, `${server.url}/#/jobs/counts`);
  await page.getByRole("img", { name: "Latency over time" }).waitFor();
  assert.equal(await panel(page, "History").locator("canvas").count(), 5);
  await follow(page, "Events");
  assert.ok((await cells(panel(page, "Checkpoints"))).length > 1);
  await panel(page, "Log").getByText("The job has stopped.").waitFor();

  await follow(page, "Cost");
  await page.getByLabel("Baseline cores").fill("4");
  await page.locator(".tiles div", { hasText: "CPU saved" }).getByText("75%").waitFor();
  assert.match(page.url(), /cores=4/);
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Export CSV")]);
  const [names = [], ...rows] = readFileSync(await download.path(), "utf8")
    .trim()
    .split("\r\n")
    .map((line) => line.split(","));
  const expected = {
    seconds: usage.seconds,
    core_hours_baseline: (4 * usage.seconds) / 3600,
    core_hours_reserved: usage.seconds / 3600,
    core_hours_used: usage.used_seconds.cores / 3600,
    gb_hours_used: usage.used_seconds.memory_bytes / 2 ** 30 / 3600,
  };
  for (const [name, total] of Object.entries(expected)) {
    const sum = rows.reduce((sum, row) => sum + Number(row[names.indexOf(name)]), 0);
    assert.ok(Math.abs(sum / total - 1) < 1e-6, `${name} adds up to ${sum}, and not ${total}`);
  }
  assertQuiet();
});
