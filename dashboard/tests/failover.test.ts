import assert from "node:assert/strict";
import { test } from "node:test";
import { confirm, dialogClosed, follow, panel, press, verdict, visit } from "./harness/browser";
import { storedHistory } from "./harness/history";
import { COUNTS } from "./harness/scripts";
import { zookeeper } from "./harness/services";
import { freePort, Site, waitFor } from "./harness/site";

test("a failover during an action leaves the user told, and the job with its past", async (t) => {
  const site = new Site(t);
  const member = ["--zookeeper", await zookeeper(site)];
  const nimbus = (port: number) =>
    site.isobar("nimbus", ...member, "--checkpoints", "state", "--listen", `127.0.0.1:${port}`);
  const port = await freePort();
  const leader = await nimbus(port);
  await leader.process.says(/This nimbus leads/);
  const standby = await nimbus(0);
  await site.isobar("supervisor", ...member, "--name", "east", "--metrics", "127.0.0.1:0");
  await leader.submit("counts", COUNTS);
  const before = await leader.report("counts", ({ usage }) => usage.machine_seconds > 0);
  await waitFor(
    "the history to be stored",
    () => storedHistory(site, "state", before.id).points[0].length > 2,
  );
  const firstStored = storedHistory(site, "state", before.id).points[0][0]?.[0] ?? 0;

  const { page, assertQuiet } = await visit(t, `${leader.url}/#/jobs/counts/events`, standby.url);
  const dialog = page.getByRole("dialog");
  await press(page, "Change objective");
  await dialog.getByLabel("Latency").fill("750");
  leader.process.child.kill("SIGSTOP");
  await press(dialog, "Apply");
  await dialog.getByText("Working…").waitFor();
  await leader.process.end();
  await dialog.getByText("may or may not have been done").waitFor();
  await press(dialog, "Close");
  await page.getByRole("alert").getByText("open the address of another").waitFor();

  await standby.process.says(/This nimbus leads/);
  await nimbus(port);
  await press(page, "Go to the leader");
  await page.waitForURL(`${standby.url}/#/jobs/counts/events`);
  await verdict(page, /^OK\.\s*$/);
  await follow(page, "Cost");
  const since = new Date(firstStored * 1000).toISOString().slice(11, 17);
  await page.getByText(new RegExp(`Between [^.]*${since}`)).waitFor();
  await panel(page, "Machine east").waitFor();
  assert.equal((await standby.report("counts")).objective.latency_ms, before.objective.latency_ms);

  await confirm(page, "Stop");
  await dialogClosed(page);
  await verdict(page, "Stopped");
  assertQuiet(/net::ERR_/, /status of 503/);
});
