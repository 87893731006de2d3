/** The dialogs that stop, resume and forget a job. */

import { changeJob } from "../api/changes";
import { Problem, STATUS } from "../api/client";
import { readScript } from "../api/job";
import { isServer } from "../api/types";
import { Dialog } from "../parts/Dialog";
import { parseRoute } from "../route";
import type { DialogProps } from "./Actions";

export function StopDialog({ report, form, ...ends }: DialogProps) {
  const stop = (field: (name: string) => string) =>
    field("kill") === "" ? changeJob(report, "POST", "/stop") : changeJob(report, "DELETE", "");
  return (
    <Dialog title={`Stop ${report.name}`} verb="Stop" isGrave act={stop} {...ends}>
      <p>
        {isServer(form)
          ? "The job commits its output and takes a savepoint, and can be resumed."
          : "The job ends as it would at Ctrl-C, and so does the process that serves this page."}{" "}
        Open windows do not fire.
      </p>
      {isServer(form) && (
        <label class="check">
          <input name="kill" type="checkbox" /> Kill it at once, and keep only its last checkpoint
        </label>
      )}
    </Dialog>
  );
}

export function ResumeDialog({ report, onDone, onClose }: DialogProps) {
  const resume = async () => {
    const { text, file } = await readScript(report.name);
    if (text === null) {
      throw new Problem("the server has no script for this job; enter it under Script", STATUS.unknown);
    }
    return changeJob(report, "PUT", "", { script: { text, file } });
  };
  return (
    <Dialog title={`Resume ${report.name}`} verb="Resume" act={resume} onDone={onDone} onClose={onClose}>
      <p>The job goes on from its last checkpoint, with the same script and settings.</p>
      {report.state === "failed" && (
        <p class="hint">If the cause of its failure is in the script, edit that under Script instead.</p>
      )}
    </Dialog>
  );
}

export function ForgetDialog({ report, onClose }: DialogProps) {
  const forget = async () => {
    await changeJob(report, "DELETE", "?forget=true");
    const route = parseRoute(location.hash);
    if (route.page === "job" && route.name === report.name) location.hash = "#/";
  };
  return (
    <Dialog title={`Forget ${report.name}`} verb="Forget" isGrave act={forget} onClose={onClose}>
      <p>Its script, history and checkpoints are deleted. Its savepoints and its output stay.</p>
    </Dialog>
  );
}
