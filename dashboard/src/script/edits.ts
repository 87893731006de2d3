/** What the user has changed in a job's script and settings, and not yet applied. */

import type { JobScript, Script, ScriptVersion, Settings } from "../api/types";

const HIDDEN = "***";

export interface Edits {
  /** With the text from which the user began, to tell whether someone else has changed that. */
  script?: { text: string; base: string };
  /** `null` removes a setting. */
  settings: Record<string, string | null>;
}

export interface SettingChange {
  key: string;
  from?: string;
  to?: string;
}

export function textOf(stored: JobScript, edits: Edits): string {
  return edits.script?.text ?? stored.text ?? "";
}

export function withText(stored: JobScript, edits: Edits, text: string): Edits {
  const present = stored.text ?? "";
  return { ...edits, script: text === present ? undefined : { text, base: edits.script?.base ?? present } };
}

export function withSetting(stored: JobScript, edits: Edits, key: string, value: string | null): Edits {
  const all = Object.entries({ ...edits.settings, [key]: value });
  const changed = all.filter(([name, edited]) => edited !== (stored.settings[name] ?? null));
  return { ...edits, settings: Object.fromEntries(changed) };
}

export function isOvertaken(stored: JobScript, { script }: Edits): boolean {
  return script !== undefined && ![script.base, script.text].includes(stored.text ?? "");
}

export function settingsOf(stored: JobScript, edits: Edits): Settings {
  const all = Object.entries({ ...stored.settings, ...edits.settings });
  return Object.fromEntries(all.filter((entry): entry is [string, string] => entry[1] !== null));
}

export function settingChanges(before: Settings, after: Settings): SettingChange[] {
  const keys = Object.keys({ ...before, ...after });
  return keys
    .map((key) => ({ key, from: before[key], to: after[key] }))
    .filter(({ from, to }) => from !== to);
}

/** A pin or a pause is made with its own action, so an update can only remove it. */
export function isPin(key: string): boolean {
  return key === "workers" || key === "frozen" || key.startsWith("executors.");
}

/** A rollback leaves the pins as they are. */
export function rolledBack(stored: JobScript, earlier: ScriptVersion): ScriptVersion {
  const pins = Object.entries(stored.settings).filter(([key]) => isPin(key));
  return { ...earlier, settings: { ...earlier.settings, ...Object.fromEntries(pins) } };
}

/** For a check or a preview, which plans the script with all the settings that the page knows. */
export function wholeScript(stored: JobScript, edits: Edits): Script {
  const known = Object.entries(settingsOf(stored, edits)).filter(
    ([key, value]) => !isPin(key) && value !== HIDDEN,
  );
  return { text: textOf(stored, edits), file: stored.file, settings: Object.fromEntries(known) };
}

/** For an update, which keeps each setting that it does not name. */
export function changedScript(stored: JobScript, edits: Edits): { script: Script; reset: string[] } {
  const changes = settingChanges(stored.settings, settingsOf(stored, edits));
  const settings = Object.fromEntries(
    changes.flatMap(({ key, to }) => (to === undefined ? [] : [[key, to]])),
  );
  return {
    script: { text: textOf(stored, edits), file: stored.file, settings },
    reset: changes.filter(({ to }) => to === undefined).map(({ key }) => key),
  };
}
