import assert from "node:assert/strict";
import { test } from "node:test";
import { follow, panel, press, verdict, visit } from "./harness/browser";
import { COUNTS } from "./harness/scripts";
import { freePort, Site } from "./harness/site";

test("a shared link asks for the token, and then shows its job", async (t) => {
  const server = await new Site(t, "only-for-tests").serve();
  await server.submit("counts", COUNTS);
  const { page, assertQuiet } = await visit(t, `${server.url}/#/jobs/counts/events`);
  const signIn = async (token: string) => {
    await page.getByLabel("Token").fill(token);
    await press(page, "Sign in");
  };
  await signIn("wrong");
  await page.getByText("The server did not take that token.").waitFor();
  await signIn("only-for-tests");
  await panel(page, "Checkpoints").waitFor();
  await page.reload();
  await panel(page, "Checkpoints").waitFor();
  await press(page, "Sign out");
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
  assertQuiet(/status of 401/);
  assert.equal((await fetch(`${server.url}/metrics`)).status, 401);
});

test("the browser refuses to turn text into markup on the page", async (t) => {
  const { page, assertQuiet } = await visit(t, (await new Site(t).serve()).url);
  await assert.rejects(
    page.evaluate(() => (document.body.innerHTML = "<b>bold</b>")),
    /TrustedHTML/,
  );
  assertQuiet(/TrustedHTML/);
});

test("the page says when its server is gone, keeps what it had, and goes on when it is back", async (t) => {
  const [site, port] = [new Site(t), await freePort()];
  const server = await site.serve(port);
  await server.submit("counts", COUNTS);
  const { page, assertQuiet } = await visit(t, `${server.url}/#/jobs/counts`);
  await verdict(page, "Objective");
  await server.process.end();
  const alert = page.getByRole("alert").filter({ hasText: /Disconnected.*What you see is from/ });
  await alert.waitFor();
  assert.equal(await panel(page, "Topology").getByRole("button").count(), 3);
  await site.serve(port);
  await alert.waitFor({ state: "detached" });
  await verdict(page, "Objective");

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
    Optimizer: "Decisions",
    Cost: "Over time",
    Events: "Log",
    Overview: "History",
    Cluster: "Jobs",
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
