import { useCallback, useEffect } from "preact/hooks";
import { call, token } from "./api/client";
import { type Poll, usePoll } from "./api/poll";
import type { Overview } from "./api/types";
import { ClusterPage } from "./cluster/ClusterPage";
import { JobPage } from "./job/JobPage";
import { Loaded } from "./parts/Loaded";
import { Empty } from "./parts/Panel";
import { QueryPage } from "./query/QueryPage";
import { jobLink, type Route, useRoute } from "./route";
import { SignIn } from "./SignIn";
import { ThemeSwitch } from "./ThemeSwitch";

export function Shell() {
  const route = useRoute();
  const overview = usePoll(
    useCallback(() => call<Overview>("GET", "overview"), []),
    route.page === "cluster" ? 2000 : 30_000,
  );
  const isSignedOut = overview.problem?.status === 401;
  const onlyJob = overview.data?.form === "run" ? overview.data.jobs[0]?.name : undefined;
  const signOut = () => {
    token.forget();
    location.reload();
  };

  useEffect(() => {
    if (onlyJob !== undefined && location.hash === "") location.replace(jobLink(onlyJob));
  }, [onlyJob]);
  useEffect(() => {
    document.title = route.page === "job" ? `${route.name} · isobar` : "isobar";
  }, [route]);

  return (
    <>
      <header class="top">
        <a class="brand" href="#/">
          <img src="icon.svg" alt="" width="22" height="22" /> isobar
        </a>
        {!isSignedOut && (
          <nav aria-label="Pages">
            <a href="#/" aria-current={route.page === "cluster" ? "page" : undefined}>
              Cluster
            </a>
            {takesQueries(overview.data?.form) && (
              <a href="#/query" aria-current={route.page === "query" ? "page" : undefined}>
                New query
              </a>
            )}
          </nav>
        )}
        <span class="spacer" />
        <ThemeSwitch />
        {token.get() && !isSignedOut && <button onClick={signOut}>Sign out</button>}
      </header>
      <main>
        {isSignedOut ? <SignIn onToken={overview.refresh} /> : <Page route={route} overview={overview} />}
      </main>
    </>
  );
}

function takesQueries(form: Overview["form"] | undefined) {
  return form === "serve" || form === "cluster";
}

function Page({ route, overview }: { route: Route; overview: Poll<Overview> }) {
  const form = overview.data?.form;
  if (route.page === "cluster" || form === undefined) {
    return <Loaded poll={overview}>{(data) => <ClusterPage overview={data} />}</Loaded>;
  }
  if (route.page === "job") return <JobPage key={route.name} route={route} form={form} />;
  if (route.page === "query" && takesQueries(form)) return <QueryPage />;
  return (
    <Empty>
      There is no such page here. <a href="#/">Show the cluster.</a>
    </Empty>
  );
}
