/** What is shown is all in the URL's fragment, so that a link shows the same to someone else. */

import { useEffect, useMemo, useState } from "preact/hooks";

export const TABS = ["overview", "script", "optimizer", "cost", "events"] as const;
export type Tab = (typeof TABS)[number];

export interface JobRoute {
  page: "job";
  name: string;
  tab: Tab;
  options: URLSearchParams;
}

export type Route = JobRoute | { page: "cluster" | "cost" | "query" | "unknown"; options: URLSearchParams };

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return useMemo(() => parseRoute(hash), [hash]);
}

export function parseRoute(hash: string): Route {
  const [path = "", query] = hash.replace(/^#\/?/, "").split("?");
  const options = new URLSearchParams(query);
  const [page, name, tabName = "overview"] = path.split("/");
  const tab = TABS.find((known) => known === tabName);
  if (path === "") return { page: "cluster", options };
  if (path === "query" || path === "cost") return { page: path, options };
  if (page !== "jobs" || !name || !tab) return { page: "unknown", options };
  try {
    return { page: "job", name: decodeURIComponent(name), tab, options };
  } catch {
    return { page: "unknown", options };
  }
}

export function jobLink(name: string, tab: Tab = "overview", options = new URLSearchParams()): string {
  return withOptions(`#/jobs/${encodeURIComponent(name)}${tab === "overview" ? "" : `/${tab}`}`, options);
}

/** Changes the link without a new entry in the browser's history. An empty value removes the option. */
export function setOption(name: string, value: string): void {
  const [path = "", query] = location.hash.split("?");
  const options = new URLSearchParams(query);
  if (value === "") options.delete(name);
  else options.set(name, value);
  location.replace(withOptions(path, options));
}

function withOptions(path: string, options: URLSearchParams): string {
  return options.size > 0 ? `${path}?${options.toString()}` : path;
}
