import { useState } from "preact/hooks";
import { call, jobPath } from "../api/client";
import { useErrand } from "../api/poll";
import type { Answer, Form, Report } from "../api/types";
import { hasEnded } from "../health";
import { Dialog } from "../parts/Dialog";
import { Refusal } from "../parts/Panel";
import { ObjectiveDialog } from "./ObjectiveDialog";
import { RescaleDialog } from "./RescaleDialog";

export interface DialogProps {
  /** As it was when the dialog opened, so that no field changes under the user's hands. */
  report: Report;
  ask: (method: "POST" | "PUT" | "DELETE", path: string, body?: object) => Promise<void>;
  onClose: () => void;
}

type Action = "objective" | "rescale" | "stop" | "forget";

export function Actions({ report, form, onDone }: { report: Report; form: Form; onDone: () => void }) {
  const [opened, setOpened] = useState<{ action: Action; report: Report }>();
  const [warnings, setWarnings] = useState<string[]>([]);
  const pausing = useErrand();
  const { frozen, policy } = report.optimizer;

  const ask: DialogProps["ask"] = async (method, path, body) => {
    setWarnings((await call<Answer>(method, jobPath(report.name) + path, body)).warnings);
    onDone();
  };
  const open = (action: Action) => () => setOpened({ action, report });
  const onClose = () => setOpened(undefined);
  const forget = async () => {
    await call("DELETE", `${jobPath(report.name)}?forget=true`);
    location.hash = "#/";
  };

  return (
    <>
      <div class="tools">
        {report.state === "running" && (
          <>
            <button onClick={open("objective")}>Change objective</button>
            <button onClick={open("rescale")}>Rescale</button>
            {policy !== "off" && (
              <button
                aria-disabled={pausing.isBusy}
                onClick={() => pausing.run(() => ask(frozen ? "DELETE" : "PUT", "/freeze"))}
              >
                {frozen ? "Resume optimizer" : "Pause optimizer"}
              </button>
            )}
          </>
        )}
        {!hasEnded(report) && <button onClick={open("stop")}>Stop</button>}
        {hasEnded(report) && form !== "run" && <button onClick={open("forget")}>Forget</button>}
      </div>
      <Refusal problem={pausing.problem} />
      {warnings.map((warning) => (
        <p class="notice warn">{warning}</p>
      ))}
      {opened?.action === "objective" && (
        <ObjectiveDialog report={opened.report} ask={ask} onClose={onClose} />
      )}
      {opened?.action === "rescale" && (
        <RescaleDialog report={opened.report} ask={ask} onClose={onClose} hasWorkers={form !== "run"} />
      )}
      {opened?.action === "stop" && (
        <Dialog
          title={`Stop ${report.name}?`}
          verb="Stop"
          isGrave
          act={() => ask("POST", "/stop")}
          onClose={onClose}
        >
          <p>
            {form === "run"
              ? "The job ends as it would at Ctrl-C, and so does the process that serves this page."
              : "The job commits its output and takes a savepoint, from which it can be started again."}{" "}
            Open windows do not fire.
          </p>
        </Dialog>
      )}
      {opened?.action === "forget" && (
        <Dialog title={`Forget ${report.name}?`} verb="Forget" isGrave act={forget} onClose={onClose}>
          <p>Its history and checkpoints are deleted. Its savepoints and its output stay.</p>
        </Dialog>
      )}
    </>
  );
}
