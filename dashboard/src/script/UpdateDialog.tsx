import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { changeJob, dryRun, type Replacement } from "../api/changes";
import { Problem } from "../api/client";
import type { Report, StateChanges } from "../api/types";
import { hasEnded } from "../health";
import { Dialog } from "../parts/Dialog";
import { Refusal } from "../parts/Panel";

/** The reason for a loss names this if the state could be kept in part. */
const PARTIAL_FLAG = "--accept-partial-state";

interface Props {
  title: string;
  verb: string;
  /** These two count only as they are when the dialog opens. */
  job: Pick<Report, "name" | "etag" | "state">;
  replacement: Replacement;
  onDone: (report: Report) => void;
  onClose: () => void;
  children: ComponentChildren;
}

/** Shows what another script would do to a job's state, and then gives the job that script. */
export function UpdateDialog({ title, verb, onDone, onClose, children, ...props }: Props) {
  const [{ job, replacement }] = useState(props);
  const [{ changes, problem }, setTrial] = useState<{ changes?: StateChanges; problem?: Problem }>({});
  const [acceptsPartial, setAcceptsPartial] = useState(false);
  useEffect(() => {
    let isCurrent = true;
    dryRun(job, { ...replacement, body: { ...replacement.body, accept_partial_state: acceptsPartial } }).then(
      (found) => isCurrent && setTrial({ changes: found }),
      (thrown: unknown) => isCurrent && setTrial({ problem: Problem.from(thrown) }),
    );
    return () => {
      isCurrent = false;
    };
  }, [job, replacement, acceptsPartial]);
  const choosePartial = (accepts: boolean): void => {
    setTrial({});
    setAcceptsPartial(accepts);
  };

  const dropsState = changes !== undefined && changes.dropped.length > 0;
  const offersPartial = acceptsPartial || changes?.losses.some((loss) => loss.includes(PARTIAL_FLAG));
  const { method, path, body } = replacement;
  const choices = { drop_state: dropsState, accept_partial_state: acceptsPartial };
  const act = changes && (() => changeJob(job, method, path, { ...body, ...choices }));
  return (
    <Dialog {...{ title, verb, act, onDone, onClose }} isGrave={dropsState} isWide>
      {children}
      <Refusal problem={problem} />
      {!changes && !problem && <p class="hint">Finding what becomes of its state…</p>}
      {changes && (
        <>
          <dl class="facts">
            <Components label="State kept" ids={changes.kept} />
            <Components label="State new" ids={changes.new} />
            <Components label="State dropped" ids={changes.dropped} />
          </dl>
          <ul>
            {[...changes.losses, ...changes.details].map((sentence) => (
              <li key={sentence}>{sentence}</li>
            ))}
          </ul>
          <p class="hint">
            {hasEnded(job)
              ? "The job starts again, from its last checkpoint."
              : "The job stops at a checkpoint and goes on from there. If the new script cannot start, the present one runs again."}
          </p>
        </>
      )}
      {offersPartial && (
        <label class="check">
          <input
            type="checkbox"
            checked={acceptsPartial}
            onChange={(event) => choosePartial(event.currentTarget.checked)}
          />{" "}
          Keep what it has, and let the rest start from now
        </label>
      )}
      {dropsState && (
        <label class="check">
          <input type="checkbox" required /> Drop that state for good
        </label>
      )}
    </Dialog>
  );
}

function Components({ label, ids }: { label: string; ids: string[] }) {
  return (
    <div>
      <dt>{label}</dt> <dd>{ids.join(", ") || "none"}</dd>
    </div>
  );
}
