import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { JobScript } from "../src/api/types";
import {
  cells,
  confirm,
  dialogClosed,
  editor,
  follow,
  holdBack,
  panel,
  press,
  tile,
  verdict,
  visit,
  writeSql,
} from "./harness/browser";
import { COUNTS, LONGER_COUNTS } from "./harness/scripts";
import { type Server, Site } from "./harness/site";

const scriptOf = (server: Server) => server.call<JobScript>("GET", "jobs/counts/script");

test("a user adds an aggregate, and keeps the others", async (t) => {
  const server = await new Site(t).serve();
  await server.submit("counts", COUNTS);
  const { page, assertQuiet } = await visit(t, `${server.url}/#/jobs/counts/script`);
  const dialog = page.getByRole("dialog");
  await editor(page).getByText("TUMBLE").waitFor();
  await writeSql(page, COUNTS.replace("COUNT(*)", "COUNT(*) + MAX(k)"));

  await press(page, "Update…");
  await dialog.getByText("has no state for MAX(k)").waitFor();
  await dialog.getByLabel("Keep what it has").check();
  await dialog.getByText("State dropped none").waitFor();
  await press(dialog, "Update");
  await dialogClosed(page);
  assert.match((await scriptOf(server)).text ?? "", /MAX\(k\)/);
  assertQuiet();
});

test("a user edits a job, sees what becomes of its state, updates, goes back, stops and resumes", async (t) => {
  const server = await new Site(t).serve();
  const settings = { "optimizer.policy": "off", "slo.latency": "2 s" };
  await server.submit("counts", COUNTS, settings);
  const { id } = await server.report("counts");
  const { page, assertQuiet } = await visit(t, `${server.url}/#/jobs/counts/script`);
  const dialog = page.getByRole("dialog");
  await editor(page).getByText("TUMBLE").waitFor();
  await writeSql(page, LONGER_COUNTS);
  await page.getByLabel("slo.latency", { exact: true }).fill("3 s");
  await press(page, "Remove optimizer.policy");
  await page.reload();

  await press(page, "Update…");
  await dialog.getByText("State dropped window-1").waitFor();
  assert.match(await dialog.locator("ins").innerText(), /INTERVAL '2'/);
  assert.deepEqual(await cells(dialog), [
    ["optimizer.policy", "off", "not set"],
    ["slo.latency", "2 s", "3 s"],
  ]);
  await press(dialog, "Update");
  assert.equal((await scriptOf(server)).text, COUNTS);
  await dialog.getByLabel("Drop that state").check();
  await press(dialog, "Update");
  await dialogClosed(page);
  const updated = await scriptOf(server);
  assert.deepEqual([updated.text, updated.settings], [LONGER_COUNTS, { "slo.latency": "3 s" }]);

  await press(page, "Roll back…");
  await dialog.getByLabel("Drop that state").check();
  await press(dialog, "Roll back");
  await dialogClosed(page);
  await editor(page).filter({ hasNotText: "INTERVAL '2'" }).waitFor();
  const earlier = await scriptOf(server);
  assert.deepEqual([earlier.text, earlier.settings], [COUNTS, settings]);

  await confirm(page, "Stop");
  await verdict(page, "Stopped");
  const stopped = await server.report("counts");
  await confirm(page, "Resume");
  await verdict(page, "OK");
  assert.equal((await server.report("counts", ({ rows_in }) => rows_in > stopped.rows_in)).id, id);
  assertQuiet();
});

test("submitting under a name that is taken offers the update, and deletes nothing", async (t) => {
  const server = await new Site(t).serve();
  await server.submit("counts", COUNTS);
  await server.call("POST", "jobs/counts/stop");
  const before = await server.report("counts");
  const { page, assertQuiet } = await visit(t, `${server.url}/#/query`);
  await writeSql(page, `-- Again.${COUNTS}`);
  await page.getByLabel("Job name").fill("counts");
  await press(page, "Submit");
  await page
    .getByRole("dialog")
    .getByText(/State kept .*window-1/)
    .waitFor();
  await press(page, "Cancel");
  assert.equal((await server.report("counts")).etag, before.etag);

  await confirm(page, "Submit", "Update");
  await verdict(page, "OK");
  assert.equal((await server.report("counts")).id, before.id);
  assertQuiet(/status of 412/);
});

test("an action applies only to the job as the user saw it", async (t) => {
  const server = await new Site(t).serve();
  await server.submit("counts", COUNTS);
  const { page, assertQuiet } = await visit(t, `${server.url}/#/jobs/counts`);
  const dialog = page.getByRole("dialog");
  const isRefused = async (verb: string) => {
    await press(dialog, verb);
    await dialog.getByText("has changed since you looked").waitFor();
    await press(dialog, "Close");
  };
  const updateElsewhere = (text: string) => server.call("PUT", "jobs/counts", { script: { text } });

  await t.test("a dialog does not overwrite a change", async () => {
    await press(page, "Change objective");
    await server.call("PUT", "jobs/counts/objective", { latency_ms: 700, statistic: "p50" });
    await tile(page, "Latency, p50").getByText("objective 700 ms").waitFor();
    await isRefused("Apply");
    assert.equal((await server.report("counts")).objective.latency_ms, 700);
  });

  await t.test("Forget leaves a job that has been resumed", async () => {
    await confirm(page, "Stop");
    await press(page, "Forget");
    await updateElsewhere(COUNTS);
    await isRefused("Forget");
    await verdict(page, "OK");
  });

  await t.test("an edit does not silently replace someone else's", async () => {
    await follow(page, "Script");
    await writeSql(page, `-- Mine.${COUNTS}`);
    await updateElsewhere(`-- Theirs.${COUNTS}`);
    await page.getByRole("alert").getByText("+ -- Theirs.").waitFor();
    assert.ok(await page.getByRole("button", { name: "Update…" }).isDisabled());
    await press(page, "Keep my text");
    await press(page, "Update…");
    await dialog.getByText("- -- Theirs.").waitFor();
    await press(dialog, "Cancel");
    await press(page, "Discard edits");
    await editor(page).getByText("Theirs").waitFor();
  });
  assertQuiet(/status of 412/, /status of 404/);
});

test("a pin of the workers shows, and can be cleared", async (t) => {
  const server = await new Site(t).serve();
  await server.submit("counts", COUNTS);
  const { page, assertQuiet } = await visit(t, `${server.url}/#/jobs/counts`);
  const workers = page.getByLabel("Worker processes");
  for (const [shown, entered, pin] of [
    ["", "1", 1],
    ["1", "", null],
  ] as const) {
    await press(page, "Rescale");
    assert.equal(await workers.inputValue(), shown);
    await workers.fill(entered);
    await press(page, "Apply");
    await dialogClosed(page);
    assert.equal((await server.report("counts")).pinned_workers, pin);
  }
  assertQuiet();
});

test("a Stop that fails says so, though the user has closed its dialog and left", async (t) => {
  const site = new Site(t);
  const server = await site.serve();
  await server.submit("counts", COUNTS);
  rmSync(join(site.folder, "isobar-state/savepoints"), { recursive: true, force: true });
  site.write("isobar-state/savepoints", "A file is in the way.");
  const { page, assertQuiet } = await visit(t, `${server.url}/#/jobs/counts`);
  const release = await holdBack(page, "**/stop");
  await confirm(page, "Stop");
  await press(page, "Close");
  await follow(page, "Cluster");
  const notices = panel(page, "Notices");
  await notices.getByText("Stop counts: Still working").waitFor();
  release();
  await notices
    .locator(".bad")
    .getByText(/Stop counts: .*savepoint/s)
    .waitFor();
  await press(notices, "Dismiss");
  await notices.getByText("Stop counts").waitFor({ state: "detached" });
  assertQuiet(/status of 50\d/);
});
