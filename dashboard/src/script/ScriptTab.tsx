import { useState } from "preact/hooks";
import { type Replacement, ROLLBACK, update } from "../api/changes";
import { useScript } from "../api/job";
import type { JobScript, Report, ScriptVersion } from "../api/types";
import { hasEnded } from "../health";
import type { TabProps } from "../job/JobPage";
import { Loaded } from "../parts/Loaded";
import { Workbench } from "../query/Workbench";
import { useSaved } from "../store";
import { Differences } from "./Differences";
import * as editing from "./edits";
import { SettingsEditor } from "./SettingsEditor";
import { UpdateDialog } from "./UpdateDialog";

const NO_EDITS: editing.Edits = { settings: {} };

/** What a dialog asks the user to confirm. */
interface Proposal {
  verb: string;
  replacement: Replacement;
  before: JobScript;
  after: ScriptVersion;
}

export function ScriptTab({ report, onChanged }: TabProps) {
  const script = useScript(report);
  return (
    <Loaded poll={script} quiet>
      {(stored) => <Editing {...{ report, stored, onChanged }} isCurrent={!script.isOutdated} />}
    </Loaded>
  );
}

interface Props extends Pick<TabProps, "report" | "onChanged"> {
  stored: JobScript;
  isCurrent: boolean;
}

function Editing({ report, stored, isCurrent, onChanged }: Props) {
  // A script may hold passwords, so edits are kept no longer than the browser's tab.
  const [edits = NO_EDITS, setEdits] = useSaved<editing.Edits>(sessionStorage, `isobar.edits.${report.id}`);
  const [proposal, setProposal] = useState<Proposal>();
  const edited = {
    ...stored,
    text: editing.textOf(stored, edits),
    settings: editing.settingsOf(stored, edits),
  };
  const isEdited =
    edited.text !== (stored.text ?? "") ||
    editing.settingChanges(stored.settings, edited.settings).length > 0;
  const isOvertaken = editing.isOvertaken(stored, edits);
  const updateVerb = hasEnded(report) ? "Update and resume" : "Update";
  const { earlier } = stored;

  const proposeUpdate = () => {
    const { script, reset } = editing.changedScript(stored, edits);
    setProposal({ verb: updateVerb, replacement: update(script, reset), before: stored, after: edited });
  };
  const proposeRollback = (after: ScriptVersion) =>
    setProposal({ verb: "Roll back", replacement: ROLLBACK, before: stored, after });
  const keepEdits = () => setEdits(editing.withText(stored, { settings: edits.settings }, edited.text));
  const finish = (changed: Report) => {
    setEdits(undefined);
    onChanged(changed);
  };

  return (
    <>
      {stored.text === null && (
        <p class="notice warn">
          An earlier release stored this job without its script. Enter one to update it.
        </p>
      )}
      <Workbench
        draft={{ script: editing.wholeScript(stored, edits), job: report.name }}
        onText={(text) => setEdits(editing.withText(stored, edits, text))}
      >
        {edited.text.includes("<hidden-") && (
          <p class="hint">Each {"<hidden-…>"} stands for a secret, which an update of this job keeps.</p>
        )}
        <SettingsEditor
          settings={edited.settings}
          onChange={(key, value) => setEdits(editing.withSetting(stored, edits, key, value))}
        />
        {isOvertaken && (
          <div class="notice warn stack" role="alert">
            <p>The job's script has been changed since you began to edit it:</p>
            <Differences before={{ ...stored, text: edits.script?.base ?? null }} after={stored} />
            <div class="tools">
              <button onClick={keepEdits}>Keep my text</button>
            </div>
          </div>
        )}
        <div class="tools">
          {isEdited && <span class="hint">Your edits have not been applied.</span>}
          <span class="spacer" />
          {isEdited && <button onClick={() => setEdits(undefined)}>Discard edits</button>}
          {earlier && !isEdited && (
            <button
              disabled={!isCurrent}
              onClick={() => proposeRollback(editing.rolledBack(stored, earlier))}
            >
              Roll back…
            </button>
          )}
          <button class="primary" disabled={!isEdited || !isCurrent || isOvertaken} onClick={proposeUpdate}>
            {updateVerb}…
          </button>
        </div>
      </Workbench>
      {proposal && (
        <UpdateDialog
          title={`${proposal.verb} ${report.name}`}
          verb={proposal.verb}
          job={{ ...report, etag: proposal.before.etag }}
          replacement={proposal.replacement}
          onDone={finish}
          onClose={() => setProposal(undefined)}
        >
          <Differences before={proposal.before} after={proposal.after} />
        </UpdateDialog>
      )}
    </>
  );
}
