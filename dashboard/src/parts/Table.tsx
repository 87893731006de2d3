import type { ComponentChildren } from "preact";

export interface Column<T> {
  title: string;
  cell: (row: T, at: number) => ComponentChildren;
  /** Prose and names wrap. Numbers stand to the right. */
  kind?: "number" | "prose" | "name";
}

interface Props<T> {
  label: string;
  rows: T[];
  columns: Column<T>[];
  /** Needed if the rows can change their order while one has the focus. */
  keyOf?: (row: T) => string;
}

export function Table<T>({ label, rows, columns, keyOf }: Props<T>) {
  return (
    <div class="scroller">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th scope="col" class={kind}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, at) => (
            <tr key={keyOf?.(row) ?? at}>
              {columns.map(({ cell, kind }) => (
                <td class={kind}>{cell(row, at)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
