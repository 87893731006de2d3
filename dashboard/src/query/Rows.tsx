import type { Preview } from "../api/types";
import { plural } from "../format";
import { Empty } from "../parts/Panel";
import { Table } from "../parts/Table";

interface Cell {
  text: string | null;
  isNumber: boolean;
}

type Row = Map<string, Cell>;

export function Rows({ preview: { rows, complete, error } }: { preview: Preview }) {
  const parsed = rows.flatMap((line) => parse(line) ?? []);
  // Each of a script's queries has columns of its own.
  const tables = Map.groupBy(parsed, (row) => JSON.stringify([...row.keys()]));
  return (
    <>
      {error !== null && <p class="notice bad verbatim">{error}</p>}
      {[...tables.values()].map((table) => (
        <div class="rows">
          <Table
            label="Rows"
            rows={table}
            columns={[...(table[0]?.keys() ?? [])].map((title) => ({
              title,
              kind: table.some((row) => row.get(title)?.isNumber) ? "number" : undefined,
              cell: (row: Row) => row.get(title)?.text ?? <i class="hint">NULL</i>,
            }))}
          />
        </div>
      ))}
      {rows.length > 0 && (
        <p class="hint">
          {complete ? "The whole result" : "The start of the result"}: {plural(rows.length, "row")}
          {parsed.length < rows.length && `, of which ${rows.length - parsed.length} too wide to show`}.
        </p>
      )}
      {rows.length === 0 && error === null && (
        <Empty>
          {complete
            ? "The query gives no rows."
            : "No row came in 10 s. A window gives its rows only when it closes."}
        </Empty>
      )}
    </>
  );
}

/** Gives nothing for a line that was cut short. A column's number keeps its digits, which a double might not. */
function parse(line: string): Row | undefined {
  const digits = (_: string, value: unknown, context?: { source?: string }) =>
    typeof value === "number" ? (context?.source ?? String(value)) : value;
  try {
    const [values, texts] = [JSON.parse(line), JSON.parse(line, digits)] as [object, Record<string, unknown>];
    const cell = (name: string, value: unknown): Cell => {
      const text = texts[name];
      return {
        text: typeof text === "string" ? text : value === null ? null : JSON.stringify(value),
        isNumber: typeof value === "number",
      };
    };
    return new Map(Object.entries(values).map(([name, value]) => [name, cell(name, value)]));
  } catch {
    return undefined;
  }
}
