import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Panel, Refusal } from "../parts/Panel";
import { type Draft, useCheck } from "./explanation";
import { Plan, Prediction } from "./Plan";
import { PreviewPanel } from "./PreviewPanel";
import { SqlEditor } from "./SqlEditor";

interface Props {
  draft: Draft;
  onText: (text: string) => void;
  /** What stands under the editor. */
  children: ComponentChildren;
}

/** An editor, with the faults, rows, plan and cost of the text that is in it now. */
export function Workbench({ draft, onText, children }: Props) {
  const [rate, setRate] = useState<number | null>(null);
  const check = useCheck(draft, rate);
  const current = check.isOutdated ? undefined : check;
  const isSql = !/\.ya?ml$/i.test(draft.script.file ?? "");
  const hint = `${isSql ? "Flink SQL" : "A topology in YAML"}, checked as you type`;
  return (
    <>
      <Panel title="Script" tools={<span class="hint">{hint}</span>}>
        <SqlEditor text={draft.script.text} onChange={onText} faults={current?.explanation?.faults} />
        <Refusal problem={current?.problem} />
        {current?.explanation?.warnings.map((warning) => (
          <p class="notice warn">{warning}</p>
        ))}
        {children}
      </Panel>
      {isSql && <PreviewPanel key={JSON.stringify(draft)} draft={draft} />}
      <Plan check={check} />
      <Prediction check={check} onRate={setRate} />
    </>
  );
}
