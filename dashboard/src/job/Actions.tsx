import type { FunctionComponent } from "preact";
import { useState } from "preact/hooks";
import { useAction } from "../api/action";
import { changeJob } from "../api/changes";
import { type Form, isServer, type Report } from "../api/types";
import { hasEnded } from "../health";
import { Refusal } from "../parts/Panel";
import { ForgetDialog, ResumeDialog, StopDialog } from "./LifecycleDialogs";
import { ObjectiveDialog } from "./ObjectiveDialog";
import { RescaleDialog } from "./RescaleDialog";

export interface DialogProps {
  /** As it was when the dialog opened. The action applies only if the job is still so. */
  report: Report;
  form: Form;
  onDone: (report: Report) => void;
  onClose: () => void;
}

interface Props {
  report: Report;
  form: Form;
  onChanged: (report: Report) => void;
}

export function Actions({ report, form, onChanged }: Props) {
  const [opened, setOpened] = useState<{ Dialog: FunctionComponent<DialogProps>; report: Report }>();
  const { frozen, policy } = report.optimizer;
  const pauseLabel = frozen ? "Resume optimizer" : "Pause optimizer";
  const pausing = useAction(`${pauseLabel} of ${report.name}`);
  const togglePause = () =>
    pausing.run(() => changeJob(report, frozen ? "DELETE" : "PUT", "/freeze"), onChanged);

  const opener = (label: string, Dialog: FunctionComponent<DialogProps>) => {
    const open = () => {
      pausing.clearProblem();
      setOpened({ Dialog, report });
    };
    return <button onClick={open}>{label}</button>;
  };
  const isRunning = report.state === "running";
  const canResume = report.state === "stopped" || report.state === "failed";
  return (
    <>
      <div class="tools">
        {isRunning && opener("Change objective", ObjectiveDialog)}
        {isRunning && opener("Rescale", RescaleDialog)}
        {isRunning && policy !== "off" && (
          <button aria-disabled={pausing.isBusy} onClick={togglePause}>
            {pauseLabel}
          </button>
        )}
        {!hasEnded(report) && opener("Stop", StopDialog)}
        {canResume && isServer(form) && opener("Resume", ResumeDialog)}
        {hasEnded(report) && isServer(form) && opener("Forget", ForgetDialog)}
      </div>
      <Refusal problem={pausing.problem} />
      {opened && (
        <opened.Dialog
          report={opened.report}
          form={form}
          onDone={onChanged}
          onClose={() => setOpened(undefined)}
        />
      )}
    </>
  );
}
