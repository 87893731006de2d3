/** Real headless Chromium, which is found on PATH or named by the variable CHROMIUM. */

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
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
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  page.setDefaultTimeout(PATIENCE_MS);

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

export async function writeSql(page: Page, script: string): Promise<void> {
  await page.getByRole("textbox", { name: "SQL" }).focus();
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.insertText(script);
}

/** The text of each cell of a table's body, by row. */
export async function cells(table: Locator): Promise<string[][]> {
  const rows = table.locator("tbody tr");
  await rows.first().waitFor();
  return rows.evaluateAll((all) => all.map((row) => [...row.children].map((cell) => cell.textContent)));
}
