/** Real headless Chromium, which is found on PATH or named by the variable CHROMIUM. */

import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium, type Locator, type Page } from "playwright-core";
import { PATIENCE_MS, type Scope } from "./site";

function executable(): string {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
  const found = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (found === undefined) throw new Error("there is no Chromium; scripts/dashboard-tools installs it");
  return found;
}

export interface Visit {
  page: Page;
  /** Fails if the page has logged any error but these, thrown, opened an alert or asked another server for anything. */
  assertQuiet: (...expected: RegExp[]) => void;
}

export async function visit(scope: Scope, url: string, ...servers: string[]): Promise<Visit> {
  const browser = await chromium.launch({
    executablePath: executable(),
    args: ["--disable-gpu", "--disable-quic"],
  });
  scope.after(() => browser.close());
  const context = await browser.newContext({
    viewport: { width: 1360, height: 900 },
    // Far from UTC, so that a local time would show.
    timezoneId: "Asia/Kolkata",
    // A test's certificate is signed by itself.
    ignoreHTTPSErrors: true,
  });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();

  const complaints: string[] = [];
  const origins = [url, ...servers].map((known) => new URL(known).origin);
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("dialog", (dialog) => {
    complaints.push(`an alert said ${dialog.message()}`);
    void dialog.dismiss();
  });
  page.on(
    "request",
    (request) => origins.includes(new URL(request.url()).origin) || complaints.push(request.url()),
  );
  await page.goto(url);

  const assertQuiet = (...expected: RegExp[]) => {
    const unexpected = complaints.filter((complaint) => !expected.some((pattern) => pattern.test(complaint)));
    assert.deepEqual(unexpected, []);
  };
  return { page, assertQuiet };
}

export function panel(page: Page, title: string): Locator {
  return page.getByRole("region", { name: title, exact: true });
}

export function press(within: Page | Locator, name: string): Promise<void> {
  return within.getByRole("button", { name, exact: true }).click();
}

export function follow(page: Page, name: string): Promise<void> {
  return page.getByRole("link", { name, exact: true }).first().click();
}

/** Waits until the job's verdict has this in it. */
export function verdict(page: Page, text: string | RegExp): Promise<void> {
  return page.getByRole("status").filter({ hasText: text }).waitFor();
}

/** Presses a button that opens a dialog, and then that dialog's own. */
export async function confirm(page: Page, opener: string, verb = opener): Promise<void> {
  await press(page, opener);
  await press(page.getByRole("dialog"), verb);
}

export function dialogClosed(page: Page): Promise<void> {
  return page.getByRole("dialog").waitFor({ state: "detached" });
}

export async function signIn(page: Page, token: string): Promise<void> {
  await page.getByLabel("Token").fill(token);
  await press(page, "Sign in");
}

export function tile(page: Page, label: string): Locator {
  return page.locator(".tiles > div").filter({ has: page.locator("dt").getByText(label, { exact: true }) });
}

export function editor(page: Page): Locator {
  return page.getByRole("textbox", { name: "SQL" });
}

/** The rows of a panel's export, each by the names of the columns. No cell may have a comma in it. */
export async function exported(page: Page, title: string): Promise<Partial<Record<string, string>>[]> {
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    press(panel(page, title), "Export CSV"),
  ]);
  const lines = readFileSync(await download.path(), "utf8")
    .trim()
    .split("\r\n");
  const [names = [], ...rows] = lines.map((line) => line.split(","));
  return rows.map((row) => Object.fromEntries(names.map((name, at) => [name, row[at]])));
}

export async function writeSql(page: Page, script: string): Promise<void> {
  await editor(page).focus();
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.insertText(script);
}

/** The text of each cell of a table's body, by row. */
export async function cells(table: Locator): Promise<string[][]> {
  const rows = table.locator("tbody tr");
  await rows.first().waitFor();
  return rows.evaluateAll((all) => all.map((row) => [...row.children].map((cell) => cell.textContent)));
}

/** As on a slow network, these requests reach the server only once the function that it gives is called. */
export async function holdBack(page: Page, url: string): Promise<() => void> {
  const gate = new EventEmitter();
  const released = once(gate, "open");
  await page.route(url, async (route) => {
    await released;
    await route.continue();
  });
  return () => gate.emit("open");
}
