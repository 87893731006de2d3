import { useCallback, useEffect } from "preact/hooks";
import { call } from "./api/client";
import { type Poll, usePoll } from "./api/poll";
import { needsSignIn } from "./api/token";
import { isServer, type Overview } from "./api/types";
import { ClusterPage } from "./cluster/ClusterPage";
import { ClusterCostPage } from "./cost/ClusterCostPage";
import { Header } from "./Header";
import { JobPage } from "./job/JobPage";
import { NoticeList } from "./NoticeList";
import { Loaded, ServerForm } from "./parts/Loaded";
import { Empty } from "./parts/Panel";
import { QueryPage } from "./query/QueryPage";
import { jobLink, type Route, useRoute } from "./route";
import { SignIn } from "./SignIn";
import { useStore } from "./store";

export function Shell() {
  if (!useStore(needsSignIn)) return <SignedIn />;
  return (
    <>
      <Header />
      <main>
        <NoticeList />
        <SignIn />
      </main>
    </>
  );
}

function SignedIn() {
  const route = useRoute();
  const overview = usePoll(
    useCallback(() => call<Overview>("GET", "overview"), []),
    route.page === "cluster" ? 2000 : 30_000,
  );
  const form = overview.data?.form;
  const onlyJob = form === "run" ? overview.data?.jobs[0]?.name : undefined;

  useEffect(() => {
    if (onlyJob !== undefined && location.hash === "") location.replace(jobLink(onlyJob));
  }, [onlyJob]);
  useEffect(() => {
    document.title = route.page === "job" ? `${route.name} · isobar` : "isobar";
  }, [route]);

  return (
    <ServerForm.Provider value={form}>
      <Header page={route.page} form={form} />
      <main>
        <NoticeList />
        <Page route={route} overview={overview} />
      </main>
    </ServerForm.Provider>
  );
}

function Page({ route, overview }: { route: Route; overview: Poll<Overview> }) {
  const form = overview.data?.form;
  if (route.page === "cluster" || form === undefined) {
    return <Loaded poll={overview}>{(data) => <ClusterPage overview={data} />}</Loaded>;
  }
  if (route.page === "job") return <JobPage key={route.name} route={route} form={form} />;
  if (route.page === "query" && isServer(form)) return <QueryPage />;
  if (route.page === "cost" && isServer(form)) return <ClusterCostPage route={route} />;
  return (
    <Empty>
      There is no such page here. <a href="#/">Show the cluster.</a>
    </Empty>
  );
}
