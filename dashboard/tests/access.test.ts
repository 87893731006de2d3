import assert from "node:assert/strict";
import { test } from "node:test";
import { editor, follow, panel, press, signIn, verdict, visit, writeSql } from "./harness/browser";
import { COUNTS } from "./harness/scripts";
import { certificate } from "./harness/services";
import { freePort, Site } from "./harness/site";

test("over TLS, a shared link asks for the token and then shows its job", async (t) => {
  const site = new Site(t, "only-for-tests");
  const server = await site.serve(0, ...(await certificate(site)));
  assert.match(server.url, /^https:/);
  const { page, assertQuiet } = await visit(t, `${server.url}/#/query`);
  await signIn(page, "wrong");
  await page.getByText("The server did not take the token.").waitFor();
  await signIn(page, "only-for-tests");
  await writeSql(page, COUNTS);
  await page.getByLabel("Job name").fill("counts");
  await press(page, "Submit");
  await follow(page, "Events");
  await page.reload();
  await panel(page, "Checkpoints").waitFor();

  const other = await page.context().newPage();
  await other.goto(page.url());
  await signIn(other, "only-for-tests");
  await panel(other, "Checkpoints").waitFor();
  assertQuiet(/status of 401/);
  assert.equal((await page.request.get(`${server.url}/metrics`)).status(), 401);
});

test("a token that has expired is no outage, and signing out leaves no draft in any tab", async (t) => {
  const [site, port] = [new Site(t, "the-first"), await freePort()];
  const server = await site.serve(port);
  await server.submit("counts", COUNTS);
  const { page, assertQuiet } = await visit(t, `${server.url}/#/query`);
  await signIn(page, "the-first");
  await writeSql(page, "SELECT 'my draft'");
  await page.goto(`${server.url}/#/jobs/counts`);
  await panel(page, "Topology").waitFor();

  await server.process.end();
  site.token = "the-second";
  await site.serve(port);
  await page.getByText("The server no longer takes your token.").waitFor();
  assert.equal(await page.getByText("Disconnected").count(), 0);
  await signIn(page, "the-second");
  await panel(page, "Topology").waitFor();
  await follow(page, "New query");
  await editor(page).getByText("my draft").waitFor();

  const other = await page.context().newPage();
  await other.goto(page.url());
  await signIn(other, "the-second");
  await writeSql(other, "SELECT 'another draft'");
  await press(page, "Sign out");
  for (const tab of [page, other]) {
    await tab.getByRole("heading", { name: "Sign in" }).waitFor();
    assert.equal(await tab.evaluate(() => sessionStorage.length + localStorage.length), 0);
  }
  assertQuiet(/status of 401/, /net::ERR_/);
});

test("the browser refuses to turn text into markup on the page", async (t) => {
  const { page, assertQuiet } = await visit(t, (await new Site(t).serve()).url);
  await assert.rejects(
    page.evaluate(() => (document.body.innerHTML = "<b>bold</b>")),
    /TrustedHTML/,
  );
  assertQuiet(/TrustedHTML/);
});

test("the page says when its server is slow or gone, keeps what it had, and goes on when it is back", async (t) => {
  const [site, port] = [new Site(t), await freePort()];
  const server = await site.serve(port);
  await server.submit("counts", COUNTS);
  const { page, assertQuiet } = await visit(t, `${server.url}/#/jobs/counts`);
  await verdict(page, "OK");
  server.process.child.kill("SIGSTOP");
  await page.getByText(/slow to answer. What you see is from \d\d:\d\d:\d\d UTC|Disconnected/).waitFor();
  await server.process.end();
  const alert = page.getByRole("alert").filter({ hasText: /Disconnected.*What you see is from/ });
  await alert.waitFor();
  assert.equal(await panel(page, "Topology").getByRole("button").count(), 3);
  await site.serve(port);
  await alert.waitFor({ state: "detached" });
  await verdict(page, "OK");

  await page.goto(`${server.url}/#/jobs/absent`);
  await page.getByText("There is no job of this name.").waitFor();
  assertQuiet(/net::ERR_/, /status of 404/);
});

test("the theme follows the system until the user chooses, and a narrow window does not scroll sideways", async (t) => {
  const server = await new Site(t).serve();
  await server.submit("counts", COUNTS);
  const { page, assertQuiet } = await visit(t, `${server.url}/#/jobs/counts`);
  await page.emulateMedia({ colorScheme: "dark" });
  await page.locator("html[data-theme=dark]").waitFor();
  await press(page, "Light");
  await page.reload();
  await page.locator("html[data-theme=light]").waitFor();

  await page.setViewportSize({ width: 360, height: 740 });
  const views = {
    Script: "Plan",
    Optimizer: "Decisions",
    Cost: "Over time",
    Events: "Log",
    Overview: "History",
    Cluster: "Jobs",
    "Cluster cost": "By job",
    "New query": "Plan",
  };
  for (const [link, title] of Object.entries(views)) {
    await follow(page, link);
    await panel(page, title).waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, link);
  }
  assertQuiet();
});

test("the demo says where its page is", async (t) => {
  const demo = await new Site(t).isobar("demo", "--rounds", "10");
  const { page, assertQuiet } = await visit(t, demo.url);
  await page.getByRole("img", { name: "Rows in over time" }).waitFor();
  assert.equal(await page.title(), "demo · isobar");
  assertQuiet();
});
