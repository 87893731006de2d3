/** Bundles `src` into `dist`, which the binary embeds. With `--check`, only fails if `dist` is out of date. */

import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";

const root = import.meta.dirname;
const dist = join(root, "dist");

const { outputFiles, metafile } = await build({
  absWorkingDir: root,
  entryPoints: ["src/app.tsx", "src/index.html", "src/icon.svg"],
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: dist,
  bundle: true,
  minify: true,
  // The editor is most of the code, and only one view needs it.
  splitting: true,
  chunkNames: "[name]",
  format: "esm",
  target: "es2023",
  legalComments: "none",
  metafile: true,
  write: false,
});

function licenses(inputs: string[]): string {
  const folders = new Set(inputs.flatMap((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []));
  const notices = [...folders].sort().map((folder) => {
    const file = readdirSync(join(root, folder)).find((name) => /^licen[cs]e/i.test(name));
    if (!file) throw new Error(`${folder} has no licence file`);
    return `${folder.replace(/.*node_modules\//, "")}\n\n${readFileSync(join(root, folder, file), "utf8").trim()}\n`;
  });
  return notices.join(`\n${"-".repeat(80)}\n\n`);
}

const files = new Map(outputFiles.map((file) => [basename(file.path), file.text]));
files.set("licenses.txt", licenses(Object.keys(metafile.inputs)));

if (process.argv.includes("--check")) {
  const committed = new Map(readdirSync(dist).map((name) => [name, readFileSync(join(dist, name), "utf8")]));
  const names = new Set([...files.keys(), ...committed.keys()]);
  const stale = [...names].filter((name) => files.get(name) !== committed.get(name));
  if (stale.length > 0) {
    console.error(
      `dashboard/dist does not match its source (${stale.join(", ")}); run \`npm run build\` in dashboard/.`,
    );
    process.exitCode = 1;
  }
} else {
  rmSync(dist, { recursive: true, force: true });
  mkdirSync(dist);
  for (const [name, text] of files) writeFileSync(join(dist, name), text);
}
