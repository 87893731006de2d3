import type { Settings } from "../api/types";
import { Table } from "../parts/Table";
import { settingChanges } from "./edits";

interface Version {
  text: string | null;
  settings: Settings;
}

/** The part of a script from its first changed line to its last, and the settings that change. */
export function Differences({ before, after }: { before: Version; after: Version }) {
  const { removed, added } = changedLines(before.text?.split("\n") ?? [], after.text?.split("\n") ?? []);
  const settings = settingChanges(before.settings, after.settings);
  return (
    <>
      {removed.length + added.length === 0 ? (
        <p class="hint">The script's text stays the same.</p>
      ) : (
        <pre class="difference" tabIndex={0}>
          {removed.map((line) => (
            <del class="bad">- {line}</del>
          ))}
          {added.map((line) => (
            <ins class="good">+ {line}</ins>
          ))}
        </pre>
      )}
      {settings.length > 0 && (
        <Table
          label="Changed settings"
          rows={settings}
          columns={[
            { title: "Setting", kind: "name", cell: ({ key }) => key },
            { title: "Now", kind: "name", cell: ({ from }) => from ?? "not set" },
            { title: "After", kind: "name", cell: ({ to }) => to ?? "not set" },
          ]}
        />
      )}
    </>
  );
}

function changedLines(before: string[], after: string[]): { removed: string[]; added: string[] } {
  const shorter = Math.min(before.length, after.length);
  let head = 0;
  while (head < shorter && before[head] === after[head]) head++;
  let tail = 0;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  return { removed: before.slice(head, before.length - tail), added: after.slice(head, after.length - tail) };
}
