import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { panel, visit } from "./harness/browser";
import { COUNTS } from "./harness/scripts";
import { zookeeper } from "./harness/services";
import { freePort, ROOT, type Server, Site, waitFor } from "./harness/site";

const TOKEN = "only-for-tests";
const ALERTS = join(ROOT, "dashboard/prometheus/alerts.yml");
const GRAFANA = join(ROOT, "dashboard/prometheus/grafana.json");

function promtool(args: string[], input?: string): void {
  const { status, stdout, stderr, error } = spawnSync("promtool", args, { input, encoding: "utf8" });
  assert.equal(status, 0, error?.message ?? stdout + stderr);
}

/** Returns a way to ask it for the values of a query. */
async function prometheus(site: Site, targets: Server[]): Promise<(query: string) => Promise<number[]>> {
  const address = `127.0.0.1:${await freePort()}`;
  const scrape = {
    job_name: "isobar",
    authorization: { credentials: TOKEN },
    static_configs: [{ targets: targets.map(({ url }) => new URL(url).host) }],
  };
  site.write(
    "prometheus.yml",
    JSON.stringify({ global: { scrape_interval: "1s" }, rule_files: [ALERTS], scrape_configs: [scrape] }),
  );
  site.start("prometheus", [
    "--config.file=prometheus.yml",
    "--storage.tsdb.path=tsdb",
    `--web.listen-address=${address}`,
  ]);
  return async (query) => {
    const response = await fetch(`http://${address}/api/v1/query?query=${encodeURIComponent(query)}`);
    const { data } = (await response.json()) as { data: { result: { value: [number, string] }[] } };
    return data.result.map(({ value }) => Number(value[1])).filter(Number.isFinite);
  };
}

/** With Grafana's variables filled in. */
function grafanaQueries(): string[] {
  const { panels } = JSON.parse(readFileSync(GRAFANA, "utf8")) as {
    panels: { targets?: { expr: string }[] }[];
  };
  const queries = panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr));
  return queries.map((query) => query.replaceAll("$job_name", ".*").replaceAll("$__rate_interval", "1m"));
}

test("the alert rules are valid, and fire for what is ailing alone", () => {
  promtool(["check", "rules", ALERTS]);
  promtool(["test", "rules", join(import.meta.dirname, "alerts.yml")]);
});

test("a cluster, under a real Prometheus", async (t) => {
  const site = new Site(t, TOKEN);
  const member = ["--zookeeper", await zookeeper(site)];
  const nimbus = () => site.isobar("nimbus", ...member, "--checkpoints", "state", "--listen", "127.0.0.1:0");
  const leader = await nimbus();
  await leader.process.says(/This nimbus leads/);
  const standby = await nimbus();
  const supervisor = await site.isobar(
    "supervisor",
    ...member,
    "--name",
    "east",
    "--slots",
    "1",
    "--metrics",
    "127.0.0.1:0",
  );
  const values = await prometheus(site, [leader, standby, supervisor]);
  const holds = (query: string) => waitFor(query, async () => (await values(query)).length > 0);
  const scrape = async (server: Server) => (await server.fetch("/metrics")).text();
  await holds("isobar_supervisors == 1");
  await leader.submit("counts", COUNTS, { "execution.checkpointing.interval": "1 s" });

  await t.test("every query of the Grafana dashboard has data", async () => {
    const queries = grafanaQueries();
    assert.ok(queries.length > 30);
    for (const query of queries) await holds(query);
    await holds("count(isobar_leader) == 2 and sum(isobar_leader) == 1");
  });

  await t.test("promtool passes the metrics, and the alerts name only those that there are", async () => {
    const texts = await Promise.all([leader, standby, supervisor].map(scrape));
    for (const text of texts) promtool(["check", "metrics"], text);
    for (const [name] of readFileSync(ALERTS, "utf8").matchAll(/isobar_\w+/g)) {
      assert.ok(texts.join("").includes(`# TYPE ${name} `), name);
    }
  });

  await t.test("a job that waits for a slot raises the supervisors needed", async () => {
    await holds("isobar_supervisors_needed == 1");
    await leader.submit("waiting", COUNTS);
    await holds("isobar_supervisors_needed == 2");
    await leader.call("DELETE", "jobs/waiting");
    await holds("isobar_supervisors_needed == 1");
  });

  await t.test("a standby sends a browser to the leader's page", async (t) => {
    const { page, assertQuiet } = await visit(t, `${standby.url}/#/`, leader.url);
    await page.getByLabel("Token").fill(TOKEN);
    await page.keyboard.press("Enter");
    await panel(page, "Machines").getByText("east").waitFor();
    await page.getByText(leader.url).waitFor();
    assertQuiet(/status of 401/);
  });

  await t.test("a job's series end with it", async () => {
    await leader.call("POST", "jobs/counts/stop");
    await holds(
      'count({job_name="counts"}) == count({__name__=~"isobar_job_(state|health)", job_name="counts"})',
    );
    await holds('isobar_job_health{job_name="counts", verdict="ok"} == 1');
    await leader.call("DELETE", "jobs/counts?forget=true");
    await holds('absent({job_name="counts"}) and on () absent({job_id=~"counts-.*"})');
    assert.doesNotMatch((await scrape(leader)) + (await scrape(supervisor)), /counts/);
  });
});
