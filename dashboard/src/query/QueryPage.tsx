import { useState } from "preact/hooks";
import { useAction } from "../api/action";
import { submitJob, update } from "../api/changes";
import { call, jobPath, Problem, STATUS } from "../api/client";
import type { Report } from "../api/types";
import { fieldsOf } from "../parts/form";
import { Refusal } from "../parts/Panel";
import { jobLink } from "../route";
import { UpdateDialog } from "../script/UpdateDialog";
import { useDraft } from "./draft";
import { Workbench } from "./Workbench";

const open = ({ name }: Report) => (location.hash = jobLink(name));

export function QueryPage() {
  const [text, setText] = useDraft();
  const [namesake, setNamesake] = useState<Report>();
  const submitting = useAction("Submit the query");

  const submit = (event: SubmitEvent) => {
    const name = fieldsOf(event)("name");
    const work = () =>
      submitJob(name, { text }).catch(async (thrown: unknown) => {
        if (Problem.from(thrown).status !== STATUS.changed) throw thrown;
        setNamesake(await call<Report>("GET", `${jobPath(name)}?last=0`));
        throw new Problem(`a job called ${name} exists; update it, or choose another name`, STATUS.changed);
      });
    submitting.run(work, open);
  };
  const edit = (changed: string) => {
    submitting.clearProblem();
    setText(changed);
  };

  return (
    <div class="stack">
      <h1>New query</h1>
      <Workbench draft={{ script: { text } }} onText={edit}>
        <form class="tools" onSubmit={submit}>
          <span class="spacer" />
          <label class="inline">
            Job name
            <input
              name="name"
              required
              autocomplete="off"
              spellcheck={false}
              onInput={submitting.clearProblem}
            />
          </label>
          <button class="primary" aria-disabled={submitting.isBusy}>
            {submitting.isBusy ? "Starting…" : "Submit"}
          </button>
        </form>
        <Refusal problem={submitting.problem} />
      </Workbench>
      {namesake && (
        <UpdateDialog
          title={`Update ${namesake.name}`}
          verb="Update"
          job={namesake}
          replacement={update({ text })}
          onDone={open}
          onClose={() => setNamesake(undefined)}
        >
          <p class="notice warn">
            A job called {namesake.name} exists, and its state is {namesake.state}. You can give it this
            script, or cancel and choose another name.
          </p>
        </UpdateDialog>
      )}
    </div>
  );
}
