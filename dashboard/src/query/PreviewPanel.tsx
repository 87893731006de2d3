import { useState } from "preact/hooks";
import { useAction } from "../api/action";
import { call } from "../api/client";
import type { Preview, PreviewTable } from "../api/types";
import { plural } from "../format";
import { Empty, Panel, Refusal } from "../parts/Panel";
import { type Column, Table } from "../parts/Table";
import { type Draft, draftPath } from "./explanation";

type Row = PreviewTable["rows"][number];

const NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;

/** It is made anew for each draft, so that it never shows the rows of another. */
export function PreviewPanel({ draft }: { draft: Draft }) {
  const [preview, setPreview] = useState<Preview>();
  const action = useAction();
  const start = () => {
    setPreview(undefined);
    action.run(() => call<Preview>("POST", draftPath("preview", draft), { body: draft.script }), setPreview);
  };
  const tools = (
    <>
      <span class="hint">Reads the real sources, and writes nothing</span>
      <button aria-disabled={action.isBusy} onClick={start}>
        Preview
      </button>
    </>
  );
  return (
    <Panel title="Preview" tools={tools}>
      <Refusal problem={action.problem} />
      {action.isBusy && <Empty>Running for up to 10 s…</Empty>}
      {preview && <Tables preview={preview} />}
    </Panel>
  );
}

function Tables({ preview: { tables, complete, error } }: { preview: Preview }) {
  const absence = complete
    ? "There are no rows."
    : "No row came. A window gives its rows only when it closes.";
  const extent = complete ? "The whole result" : "The start of the result";
  return (
    <>
      {error !== null && <p class="notice bad verbatim">{error}</p>}
      {tables.length === 0 && error === null && <Empty>{absence}</Empty>}
      {tables.map((table) => (
        <div class="rows">
          <h3>{table.name}</h3>
          <Table label={`Rows of ${table.name}`} rows={table.rows} columns={columnsOf(table)} />
          <p class="hint">
            {table.rows.length > 0
              ? `${extent}: ${plural(table.rows.length, "row")}.`
              : error === null && absence}
          </p>
        </div>
      ))}
    </>
  );
}

function columnsOf({ columns, rows }: PreviewTable): Column<Row>[] {
  return columns.map((title, at) => ({
    title,
    kind: rows.every((row) => NUMBER.test(row[at] ?? "0")) ? "number" : undefined,
    cell: (row) => row[at] ?? <i class="hint">NULL</i>,
  }));
}
