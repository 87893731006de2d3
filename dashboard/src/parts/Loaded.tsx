import { type ComponentChildren, createContext } from "preact";
import { useContext } from "preact/hooks";
import { STATUS } from "../api/client";
import type { Poll } from "../api/poll";
import type { Form } from "../api/types";
import { clock, sentence } from "../format";
import { Empty, LeaderLink } from "./Panel";

export const ServerForm = createContext<Form | undefined>(undefined);

interface Props<T> {
  poll: Poll<T>;
  /** Set inside another of these, which tells of a lost connection for both. */
  quiet?: boolean;
  children: (data: T) => ComponentChildren;
}

/** What was last read stays in view when the server is lost, and is marked as old. */
export function Loaded<T>({ poll, quiet, children }: Props<T>) {
  const { data, problem, isOutdated } = poll;
  const absence = quiet && problem ? sentence(problem.message) : !problem && "Loading…";
  return (
    <>
      {!quiet && <Connection poll={poll} />}
      {data === undefined ? (
        absence && <Empty>{absence}</Empty>
      ) : (
        <div class={problem || isOutdated ? "stack stale" : "stack"} aria-busy={isOutdated}>
          {children(data)}
        </div>
      )}
    </>
  );
}

function Connection<T>({ poll: { problem, isSlow, readAt } }: { poll: Poll<T> }) {
  const form = useContext(ServerForm);
  const age = readAt !== undefined && ` What you see is from ${clock(readAt)}.`;
  if (!problem) {
    return isSlow ? <p class="notice warn lost">The server is slow to answer.{age}</p> : null;
  }
  const mayHaveFailedOver = form === "cluster" && problem.status === STATUS.unanswered;
  return (
    <p class="notice bad lost" role="alert">
      <strong>Disconnected.</strong> {sentence(problem.message)} Trying again.{age}
      {mayHaveFailedOver && " If this nimbus is down, open the address of another."}
      <LeaderLink problem={problem} />
    </p>
  );
}
