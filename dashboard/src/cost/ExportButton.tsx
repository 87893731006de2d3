import { type CsvRow, toCsv } from "./csv";

export function ExportButton({ file, rows }: { file: string; rows: () => CsvRow[] }) {
  const save = () => {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([toCsv(rows())], { type: "text/csv" }));
    link.download = file;
    link.click();
    URL.revokeObjectURL(link.href);
  };
  return <button onClick={save}>Export CSV</button>;
}
