/** What is shown is all in the URL's fragment, so that a link shows the same to someone else. */

import { useEffect, useMemo, useState } from "preact/hooks";

export const TABS = ["overview", "optimizer", "cost", "events"] as const;
export type Tab = (typeof TABS)[number];

export interface JobRoute {
  page: "job";
  name: string;
  tab: Tab;
  options: URLSearchParams;
}

export type Route = JobRoute | { page: "cluster" | "query" | "unknown" };

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return useMemo(() => parse(hash), [hash]);
}

function parse(hash: string): Route {
  const [path = "", query] = hash.replace(/^#\/?/, "").split("?");
  const [page, name, tabName = "overview"] = path.split("/");
  const tab = TABS.find((known) => known === tabName);
  if (path === "") return { page: "cluster" };
  if (path === "query") return { page: "query" };
  if (page !== "jobs" || !name || !tab) return { page: "unknown" };
  try {
    return { page: "job", name: decodeURIComponent(name), tab, options: new URLSearchParams(query) };
  } catch {
    return { page: "unknown" };
  }
}

export function jobLink(name: string, tab: Tab = "overview", options = new URLSearchParams()): string {
  const query = options.size > 0 ? `?${options.toString()}` : "";
  return `#/jobs/${encodeURIComponent(name)}${tab === "overview" ? "" : `/${tab}`}${query}`;
}

/** Changes the link without a new entry in the browser's history. An empty value removes the option. */
export function setOptions({ name, tab, options }: JobRoute, changes: Record<string, string>): void {
  const all = Object.entries({ ...Object.fromEntries(options), ...changes });
  location.replace(jobLink(name, tab, new URLSearchParams(all.filter(([, value]) => value !== ""))));
}
