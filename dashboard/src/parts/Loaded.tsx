import type { ComponentChildren } from "preact";
import type { Poll } from "../api/poll";
import { clock } from "../format";
import { Empty } from "./Panel";

interface Props<T> {
  poll: Poll<T>;
  /** Set inside another of these, which tells of a lost connection for both. */
  quiet?: boolean;
  children: (data: T) => ComponentChildren;
}

/** What was last read stays in view when the server is lost, and is marked as old. */
export function Loaded<T>({ poll: { data, problem, readAt }, quiet, children }: Props<T>) {
  if (quiet)
    return <>{data === undefined ? <Empty>{problem?.message ?? "Loading…"}</Empty> : children(data)}</>;
  if (problem?.status === 404) {
    return (
      <Empty>
        There is no job of this name. <a href="#/">Show those that there are.</a>
      </Empty>
    );
  }
  return (
    <>
      {problem && (
        <p class="notice bad lost" role="alert">
          <strong>Disconnected:</strong> {problem.message.replace(/\?$|$/, (end) => end || ".")} Trying again.
          {readAt !== undefined && ` What you see is from ${clock(readAt)}.`}
        </p>
      )}
      {data === undefined ? (
        !problem && <Empty>Loading…</Empty>
      ) : (
        <div class={problem ? "stack stale" : "stack"}>{children(data)}</div>
      )}
    </>
  );
}
