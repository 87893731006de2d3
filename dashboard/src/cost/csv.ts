/** Tables as CSV that a spreadsheet reads as they were meant. */

export type CsvRow = Record<string, string | number | Date>;

/** Without it, Excel does not take the file for UTF-8. */
const BYTE_ORDER_MARK = "\uFEFF";
/** What a spreadsheet may take for a formula, a number, a date or a truth value. */
const NOT_TEXT = /^\P{L}|^(true|false)$|^(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d/iu;

export function toCsv(rows: CsvRow[]): string {
  const lines = [Object.keys(rows[0] ?? {}), ...rows.map((row) => Object.values(row).map(cell))];
  return BYTE_ORDER_MARK + lines.map((line) => `${line.join(",")}\r\n`).join("");
}

function cell(value: CsvRow[string]): string {
  if (value instanceof Date) return value.toISOString().replace("T", " ").replace(/\..*/, "");
  if (typeof value === "number") return String(Number(value.toPrecision(9)));
  return `"${NOT_TEXT.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}
