import assert from "node:assert/strict";
import { test } from "node:test";
import type { Explanation, Preview } from "../src/api/types";
import { COUNTS } from "./harness/scripts";
import { type Server, Site } from "./harness/site";

async function refusal(server: Server, method: string, path: string, body?: object): Promise<string> {
  const response = await server.fetch(`/api/v1/${path}`, method, body);
  return `${response.status} ${((await response.json()) as { error: string }).error}`;
}

test("a wrong request to one of the page's routes is told what is wrong", async (t) => {
  const server = await new Site(t).isobar("serve", "--listen", "127.0.0.1:0", "--slots", "1");
  await server.submit("counts", COUNTS);
  const aim = (objective: object) => refusal(server, "PUT", "jobs/counts/objective", objective);
  assert.match(await aim({ latency_ms: 1e300 }), /^400 the latency must be .* at most a year/);
  assert.match(await aim({ latency_ms: 5, throughput: -1 }), /^400 the throughput must be above 0/);
  assert.match(await aim({ latency_ms: 5, statistic: "p95" }), /^400 .*`mean`, `p50`, `p99`/);
  assert.match(await refusal(server, "GET", "jobs/counts/history?seconds=soon"), /^400 .*seconds/);
  assert.match(await refusal(server, "GET", "jobs/absent/history"), /^404 there is no job/);
  assert.match(await refusal(server, "POST", "preview", { text: "", file: "a.yaml" }), /^400 only SQL/);

  const { faults } = await server.call<Explanation>("POST", "explain", { script: { text: COUNTS }, rate: 0 });
  assert.match(faults[0]?.message ?? "", /the rate to predict for must be above 0/);
  const { error } = await server.call<Preview>("POST", "preview", { text: "SELECT 1" });
  assert.match(error ?? "", /no supervisor has a free slot/);
});

test("`isobar run` takes no other job, and has metrics of its own", async (t) => {
  const site = new Site(t);
  site.write("job.sql", COUNTS);
  const job = await site.isobar("run", "job.sql", "--listen", "127.0.0.1:0");
  assert.match(await refusal(job, "POST", "preview", { text: "SELECT 1" }), /^409 .*isobar serve/);
  assert.match(await refusal(job, "POST", "jobs", { name: "b", script: { text: "SELECT 1" } }), /^409/);
  assert.match(
    await (await job.fetch("/metrics")).text(),
    /^isobar_job_rows_in_total\{job_name="job"\} \d+$/m,
  );
});

test("a browser is sent the page again only if it has changed", async (t) => {
  const { url } = await new Site(t).serve();
  const tag = (await fetch(`${url}/app.js`)).headers.get("etag") ?? "";
  const status = async (path: string) =>
    (await fetch(url + path, { headers: { "If-None-Match": tag } })).status;
  assert.deepEqual([await status("/app.js"), await status("/app.css")], [304, 200]);
});
