import { useState } from "preact/hooks";
import { call } from "../api/client";
import { useErrand } from "../api/poll";
import type { Preview } from "../api/types";
import { fieldsOf } from "../parts/form";
import { Empty, Panel, Refusal } from "../parts/Panel";
import { jobLink } from "../route";
import { useDraft, useExplanation } from "./draft";
import { Plan, Prediction } from "./Plan";
import { Rows } from "./Rows";
import { SqlEditor } from "./SqlEditor";

const USUAL_RATE = 10_000;

export function QueryPage() {
  const [text, setText] = useDraft();
  const [rate, setRate] = useState<number | null>(USUAL_RATE);
  const [preview, setPreview] = useState<Preview>();
  const checked = useExplanation(text, rate);
  const [previewing, submitting] = [useErrand(), useErrand()];
  const explanation = checked?.explanation;

  const showRows = async () => {
    setPreview(undefined);
    setPreview(await call<Preview>("POST", "preview", { text }));
  };
  const submit = (event: SubmitEvent) => {
    const name = fieldsOf(event)("name");
    submitting.run(async () => {
      await call("POST", "jobs", { name, script: { text } });
      location.hash = jobLink(name);
    });
  };

  return (
    <div class="stack">
      <h1>New query</h1>
      <Panel title="Script" tools={<span class="hint">Flink SQL, checked as you type</span>}>
        <SqlEditor
          text={text}
          onChange={setText}
          faults={checked?.text === text ? explanation?.faults : undefined}
        />
        <Refusal problem={checked?.problem} />
        {explanation?.warnings.map((warning) => (
          <p class="notice warn">{warning}</p>
        ))}
        <form class="tools" onSubmit={submit}>
          <button type="button" aria-disabled={previewing.isBusy} onClick={() => previewing.run(showRows)}>
            Preview
          </button>
          <span class="spacer" />
          <label class="inline">
            Job name
            <input name="name" required autocomplete="off" spellcheck={false} />
          </label>
          <button class="primary" aria-disabled={submitting.isBusy}>
            {submitting.isBusy ? "Starting…" : "Submit"}
          </button>
        </form>
        <Refusal problem={submitting.problem} />
      </Panel>
      {(previewing.isBusy || previewing.problem !== undefined || preview) && (
        <Panel title="Preview" tools={<span class="hint">Nothing is written to any table</span>}>
          <Refusal problem={previewing.problem} />
          {previewing.isBusy && <Empty>Running for up to 10 s…</Empty>}
          {preview && <Rows preview={preview} />}
        </Panel>
      )}
      <Plan explanation={explanation} />
      <Prediction explanation={explanation} rate={rate} onRate={setRate} />
    </div>
  );
}
