import assert from "node:assert/strict";
import { test } from "node:test";
import type { Report } from "../src/api/types";
import {
  cells,
  confirm,
  dialogClosed,
  follow,
  panel,
  press,
  verdict,
  visit,
  writeSql,
} from "./harness/browser";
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

  await confirm(page, "Stop");
  await verdict(page, "Stopped");
  await page.getByText(/Its last savepoint is .*counts-/).waitFor();
  assertQuiet();

  await confirm(page, "Forget");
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

  await tabTo("Change objective");
  await answer("0");
  await page.getByRole("alert").getByText("the latency must be above 0").waitFor();
  await answer("80");
  await dialogClosed(page);
  await page.locator(".tiles").getByText("objective 80 ms").waitFor();
  await waitFor("a linger that fits the objective", async () => {
    return (await server.call<Report>("GET", "jobs/counts")).shape.linger_ms < 80;
  });

  await tabTo("Pause optimizer");
  await page.getByText("The optimizer is paused").waitFor();
  await page.getByRole("button", { name: "Resume optimizer", disabled: false }).waitFor();
  await tabTo("Rescale");
  await answer("3");
  await dialogClosed(page);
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
  await first
    .filter({ hasText: /swamped.*Degraded.*objective.*is missed.*The bottleneck is window-1/ })
    .waitFor();
  assert.deepEqual(
    (await cells(panel(page, "Workers"))).map((row) => row[1]),
    ["a-calm-one", "swamped"],
  );

  await follow(page, "swamped");
  await verdict(page, /^Degraded.*The bottleneck is window-1/);
  await page.getByRole("button", { name: /Degraded.*window-1/ }).click();
  await panel(page, "Executors of window-1").waitFor();
  await page.reload();
  assert.equal((await cells(panel(page, "Executors of window-1"))).length, 1);
  assertQuiet();
});

test("a move that is undone says so, whatever advice has followed it", async (t) => {
  const server = await new Site(t).serve();
  await server.submit("counts", COUNTS, { "parallelism.default": "4" });
  const { page, assertQuiet } = await visit(t, `${server.url}/#/jobs/counts/optimizer`);
  const decisions = panel(page, "Decisions");
  await decisions.getByText("Carried out").first().waitFor();
  await server.call("PUT", "jobs/counts/freeze");
  await page.getByText("The optimizer is paused").waitFor();
  const undone = (await server.call<Report>("POST", "jobs/counts/undo")).decisions.findLast(
    ({ fate }) => fate === "undone",
  );
  assert.ok(undone);
  await decisions.locator("summary", { hasText: undone.reason }).getByText("Undone").last().waitFor();
  assertQuiet();
});
