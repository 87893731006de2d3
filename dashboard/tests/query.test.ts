import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { Overview } from "../src/api/types";
import { cells, editor, follow, holdBack, panel, press, verdict, visit, writeSql } from "./harness/browser";
import { COUNTS, csvTable } from "./harness/scripts";
import { Site, waitFor } from "./harness/site";

const MARKUP = "<img src=x onerror=alert(1)>";
const SCRIPT_TAG = "</td><script>alert(2)</script>";

test("the example has a plan, a cost and rows, and faults are marked where they are", async (t) => {
  const server = await new Site(t).serve();
  const { page, assertQuiet } = await visit(t, `${server.url}/#/query`);
  await panel(page, "Plan").getByText("window-1", { exact: true }).waitFor();
  await panel(page, "Predicted cost")
    .getByText(/^[\d.]+ cores and [\d.]+ MB$/)
    .waitFor();
  await press(page, "Preview");
  assert.equal((await cells(panel(page, "Preview"))).length, 100);
  const { jobs, supervisors, supervisors_needed } = await server.call<Overview>("GET", "overview");
  assert.deepEqual([jobs, supervisors[0]?.workers, supervisors_needed], [[], 0, 0]);

  await writeSql(page, `${csvTable("t", "n INT", "t.csv")}SELECT '🛫', nn FROM t;\nSELECT n FROM nowhere;`);
  await page.getByText("Line 2, column 13:").waitFor();
  assert.deepEqual(await page.locator(".cm-lintRange-error").allTextContents(), ["nn", "nowhere"]);
  await writeSql(page, `${csvTable("t", "n INT", "../t.csv")}SELECT n FROM t;`);
  await page.getByText("outside the folders that the server allows").waitFor();
  assertQuiet();
});

test("a preview shows what each INSERT would write, exactly and in order, and writes nothing", async (t) => {
  const site = new Site(t);
  site.write("in.csv", "9007199254740993\n");
  const { page, assertQuiet } = await visit(t, `${(await site.serve()).url}/#/query`);
  const sink = (name: string) =>
    `CREATE TABLE ${name} (z BIGINT, \`2\` ARRAY<BIGINT>, \`1\` STRING)
    WITH ('connector' = 'filesystem', 'path' = 'out-${name}', 'format' = 'json');`;
  await writeSql(
    page,
    `${csvTable("a", "n BIGINT", "in.csv")}${sink("b")}${sink("c")}
    INSERT INTO b SELECT n, ARRAY[n], 'for b' FROM a;
    INSERT INTO c SELECT -n, ARRAY[-n], CAST(NULL AS STRING) FROM a;`,
  );
  await press(page, "Preview");
  const rowsOf = (name: string) => page.getByRole("table", { name: `Rows of ${name}` });
  assert.deepEqual(await cells(rowsOf("b")), [["9007199254740993", "[9007199254740993]", "for b"]]);
  assert.deepEqual(await cells(rowsOf("c")), [["-9007199254740993", "[-9007199254740993]", "NULL"]]);
  assert.deepEqual(await rowsOf("b").getByRole("columnheader").allTextContents(), ["z", "2", "1"]);
  assert.equal(await page.getByText("The whole result: 1 row.").count(), 2);
  assert.equal(existsSync(join(site.folder, "out-b")), false);
  assertQuiet();
});

test("a paced source has a preview, and a prediction at its own rate", async (t) => {
  const site = new Site(t);
  site.write("in.csv", "1\n2\n3\n".repeat(1000));
  const { page, assertQuiet } = await visit(t, `${(await site.serve()).url}/#/query`);
  await writeSql(page, `SET 'source.rate' = '2';${csvTable("a", "n INT", "in.csv")}SELECT SUM(n) FROM a`);
  await panel(page, "Predicted cost").getByText("At 2 rows a second").waitFor();
  await press(page, "Preview");
  assert.ok((await cells(panel(page, "Preview"))).length > 0);
  await page.getByLabel("Rows a second").fill("7000");
  await panel(page, "Predicted cost").getByText("At 7,000 rows a second").waitFor();
  assertQuiet();
});

test("rows, faults and refusals go with the text that they belong to", async (t) => {
  const { page, assertQuiet } = await visit(t, `${(await new Site(t).serve()).url}/#/query`);
  const leftovers = page.locator(".notice, .cm-lintRange-error, .rows");
  await writeSql(page, "SELECT 'old'");
  await press(page, "Preview");
  assert.deepEqual(await cells(panel(page, "Preview")), [["old"]]);
  await writeSql(page, "SELECT nothing");
  await page.locator(".rows").waitFor({ state: "detached" });
  await page.getByLabel("Job name").fill("wrong");
  await press(page, "Submit");
  await page.getByRole("alert").waitFor();
  await page.locator(".cm-lintRange-error").waitFor();

  const release = await holdBack(page, "**/explain");
  await editor(page).press("End");
  await page.keyboard.type("x");
  await waitFor("all that to go", async () => (await leftovers.count()) === 0);
  release();
  await page.locator(".cm-lintRange-error").getByText("nothingx").waitFor();
  assertQuiet(/status of 400/);
});

test("markup in rows, columns, tables, errors and a refused name stays text", async (t) => {
  const site = new Site(t);
  site.write("in.csv", `${MARKUP}\n${SCRIPT_TAG}\n`);
  const server = await site.serve();
  const { page, assertQuiet } = await visit(t, `${server.url}/#/query`);
  const injected = () => page.locator("main img, main script").count();
  const source = csvTable(`\`${MARKUP}\``, "s STRING", "in.csv");

  await writeSql(page, `${source}SELECT s AS \`${SCRIPT_TAG}\` FROM \`${MARKUP}\``);
  await press(page, "Preview");
  assert.deepEqual(await cells(panel(page, "Preview")), [[MARKUP], [SCRIPT_TAG]]);
  assert.equal(await panel(page, "Preview").getByRole("columnheader").textContent(), SCRIPT_TAG);
  await page.getByLabel("Job name").fill(MARKUP);
  await press(page, "Submit");
  await page.getByRole("alert").getByText(`"${MARKUP}" cannot be a name`).waitFor();
  assert.equal(await injected(), 0);

  await page.getByLabel("Job name").fill("printing");
  await press(page, "Submit");
  await verdict(page, "Finished");
  await panel(page, "Topology").getByText(MARKUP, { exact: true }).waitFor();
  await follow(page, "Events");
  await panel(page, "Log").getByText(MARKUP).waitFor();
  assert.equal(await injected(), 0);

  await server.submit("failing", `${source}SELECT CAST(s AS INT) FROM \`${MARKUP}\``);
  await page.goto(`${server.url}/#/jobs/failing/events`);
  await verdict(page, /^Failed.*<img src=x/s);
  assert.ok((await cells(panel(page, "Errors")))[0]?.[2]?.includes(MARKUP));
  await follow(page, "Cluster");
  await panel(page, "Jobs").getByText(MARKUP).waitFor();
  assert.equal(await injected(), 0);
  assertQuiet(/status of 400/);
});

test("under `isobar run`, a job that is named with markup is shown as text, and can be stopped", async (t) => {
  const site = new Site(t);
  const name = `${MARKUP} #50%?`;
  site.write(`${name}.sql`, COUNTS);
  const job = await site.isobar("run", `${name}.sql`, "--listen", "127.0.0.1:0");
  const { page, assertQuiet } = await visit(t, job.url);
  await verdict(page, "OK");
  await follow(page, "Cluster");
  await follow(page, name);
  await verdict(page, "OK");
  assert.equal(await page.getByRole("heading", { level: 1 }).textContent(), name);
  assert.equal(await page.getByRole("link", { name: "New query" }).count(), 0);
  await press(page, "Stop");
  assert.equal(await page.locator("main img").count(), 0);
  assertQuiet();

  await press(page.getByRole("dialog"), "Stop");
  assert.equal(await job.process.exit, 0);
});
