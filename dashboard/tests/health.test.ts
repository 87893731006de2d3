/** A stall takes a minute to be called, so all of these jobs run side by side. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { cells, confirm, editor, follow, panel, press, verdict, visit, writeSql } from "./harness/browser";
import { COUNTS, csvTable } from "./harness/scripts";
import { DATABASE_PASSWORD, kafka, postgres } from "./harness/services";
import { Site } from "./harness/site";

const ticks = (rate: number) =>
  `CREATE TABLE ticks (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '${rate}', 'fields.n.min' = '7', 'fields.n.max' = '7');\n`;

test("the verdict on jobs that use Kafka and PostgreSQL", async (t) => {
  const site = new Site(t);
  const [server, topic, database] = await Promise.all([
    site.serve(),
    kafka(site, "clicks", 2),
    postgres(site),
  ]);
  const clicks = `
    CREATE TABLE clicks (n INT, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', WATERMARK FOR ts AS ts)
    WITH (${topic}, 'scan.startup.mode' = 'earliest-offset');\n`;
  const toFirstPartition = `CREATE TABLE clicks (n INT) WITH (${topic}, 'sink.partitioner' = 'fixed');`;
  await server.submit("feed", `${ticks(20)}${toFirstPartition} INSERT INTO clicks SELECT n FROM ticks`);
  await server.submit(
    "silent",
    `${clicks} SELECT window_end, COUNT(*) FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '1' SECOND))
    GROUP BY window_start, window_end`,
  );
  const tables =
    "CREATE TABLE totals (n INT); CREATE TABLE users AS SELECT 9007199254740993 AS id, 'Ada' AS name";
  assert.equal(await database.execute(tables).exit, 0);
  const totals = `CREATE TABLE totals (n INT) WITH (${database.table("totals")});\n`;
  await server.submit("stuck", `${ticks(20)}${totals}INSERT INTO totals SELECT n FROM ticks`);
  await server.report("stuck", ({ rows_out }) => rows_out > 0);
  database.execute("LOCK TABLE totals; SELECT pg_sleep(3600)");
  await server.submit("trickle", COUNTS.replace("'500'", "'1'"));
  site.write("in.csv", "1\nten\n");
  await server.submit("failing", `${csvTable("lines", "n INT", "in.csv")}SELECT n FROM lines`);
  const { page, assertQuiet } = await visit(t, `${server.url}/#/query`);

  await t.test("a topic and a database's table have previews", async () => {
    await writeSql(page, `${clicks}SELECT n FROM clicks`);
    await press(page, "Preview");
    assert.deepEqual((await cells(panel(page, "Preview")))[0], ["7"]);
    await writeSql(
      page,
      `CREATE TABLE users (id BIGINT, name STRING) WITH (${database.table("users")}); SELECT * FROM users`,
    );
    await press(page, "Preview");
    await page.getByText("The whole result").waitFor();
    assert.deepEqual(await cells(panel(page, "Preview")), [["9007199254740993", "Ada"]]);
  });

  await t.test("a password stays hidden, and still works in a preview and an update", async () => {
    const users = `CREATE TABLE users (id BIGINT, name STRING) WITH (${database.table("users")});\n`;
    await server.submit("secretive", `${users}SELECT name FROM users`);
    await page.goto(`${server.url}/#/jobs/secretive/script`);
    await verdict(page, "Finished");
    await editor(page).getByText("<hidden-").waitFor();
    assert.ok(!(await editor(page).innerText()).includes(DATABASE_PASSWORD));
    await editor(page).press("ControlOrMeta+End");
    await page.keyboard.type(" WHERE id > 0");
    await press(page, "Preview");
    assert.deepEqual(await cells(panel(page, "Preview")), [["Ada"]]);
    await confirm(page, "Update and resume…", "Update and resume");
    await page.getByRole("button", { name: "Roll back…" }).waitFor();
    await verdict(page, "Finished");
  });

  await t.test("a failure names its component, its place and its cause", async () => {
    await page.goto(`${server.url}/#/jobs/failing/events`);
    await verdict(page, /^Failed\. lines .*in\.csv.*2.*ten/s);
    assert.equal((await cells(panel(page, "Errors")))[0]?.[1], "lines");
  });

  await t.test("a silent partition stalls its job, and is named with the cure", async () => {
    await page.goto(`${server.url}/#/jobs/silent/events`);
    await verdict(page, /^Stalled.*partition \S*1\b.*silent since .* UTC.*idle-timeout/);
    await follow(page, "Show clicks");
    await panel(page, "Executors of clicks").waitFor();
    await page.getByRole("button", { name: /Stalled.*clicks/ }).waitFor();
  });

  await t.test("a job that can write nothing is stalled at its sink, and misses its objective", async () => {
    await page.goto(`${server.url}/#/jobs/stuck`);
    await verdict(page, /^Stalled.*totals/);
    await server.report("stuck", ({ usage }) => usage.missed_seconds > 0);
  });

  await t.test("the list and the metrics agree, and a job at a very low rate is OK", async () => {
    await follow(page, "Cluster");
    const jobs = panel(page, "Jobs").locator("tbody tr");
    await jobs.filter({ hasText: /^trickleOK/ }).waitFor();
    const worst = (await cells(panel(page, "Jobs"))).slice(0, 3);
    assert.deepEqual(
      worst.map(([name, health]) => `${name ?? ""} ${health?.split(" ")[0] ?? ""}`),
      ["failing Failed", "silent Stalled", "stuck Stalled"],
    );
    const metrics = await (await server.fetch("/metrics")).text();
    assert.match(metrics, /^isobar_job_health\{job_name="silent",verdict="stalled"\} 1$/m);
    assert.match(metrics, /^isobar_component_blamed\{(?=.*"stuck")(?=.*"totals").*\} 1$/m);
  });

  await t.test("a stuck job can be killed", async () => {
    await follow(page, "stuck");
    await press(page, "Stop");
    await page.getByLabel("Kill it at once").check();
    await press(page.getByRole("dialog"), "Stop");
    await verdict(page, "Stopped");
  });
  assertQuiet();
});
