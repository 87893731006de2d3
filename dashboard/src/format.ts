/** Numbers and times as people read them. */

export const GIGABYTE = 2 ** 30;
export const NOTHING = "–";
const DAY_SECONDS = 86_400;

const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const timeOfDay = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium", timeZone: "UTC" });
const dayAndTime = new Intl.DateTimeFormat("en-GB", {
  dateStyle: "medium",
  timeStyle: "medium",
  timeZone: "UTC",
});

export const figure = (value: number) => rounded.format(value);
export const exact = (value: number) => whole.format(value);
export const count = (value: number) => compact.format(Math.round(value * 10) / 10);
export const rate = (value: number) => `${count(value)}/s`;
export const cores = (value: number) => rounded.format(Math.round(value * 1000) / 1000);
export const hours = (value: number) => (value > 0 && value < 0.001 ? "< 0.001" : figure(value));
export const money = (value: number) => (value < 0.1 ? rounded : cents).format(value);
export const plural = (value: number, noun: string) => `${exact(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Only the whole is 100%. */
export function percent(share: number): string {
  if (share > 0.99 && share < 1) return `${Math.floor(share * 1000) / 10}%`;
  return `${Math.round(share * 100)}%`;
}

export function bytes(value: number): string {
  const units = ["B", "KB", "MB", "GB", "TB"];
  const power = Math.min(units.length - 1, Math.max(0, Math.floor(Math.log2(value) / 10)));
  return `${figure(value / 1024 ** power)} ${units[power] ?? ""}`;
}

export function milliseconds(value: number | null): string {
  if (value === null) return NOTHING;
  return value < 1000 ? `${figure(value)} ms` : seconds(value / 1000);
}

export function seconds(value: number): string {
  if (value < 120) return `${figure(value)} s`;
  if (value < 7200) return `${figure(value / 60)} min`;
  return value < 172_800 ? `${figure(value / 3600)} h` : `${figure(value / DAY_SECONDS)} days`;
}

/** In UTC, like the server's logs and messages, and with the day unless that is today. */
export function clock(unixSeconds: number): string {
  const isToday = Math.floor(unixSeconds / DAY_SECONDS) === Math.floor(Date.now() / 1000 / DAY_SECONDS);
  return `${(isToday ? timeOfDay : dayAndTime).format(unixSeconds * 1000)} UTC`;
}

/** Gives a message its full stop, and a capital unless it may begin with a name. */
export function sentence(message: string): string {
  const capitalised = message.replace(
    /^(a|an|the|there|this|no|another)\s/,
    (word) => word.charAt(0).toUpperCase() + word.slice(1),
  );
  return /[.?!]$|\n/.test(message) ? capitalised : `${capitalised}.`;
}

/** As the rows have it, with no time zone. */
export function eventTime(unixSeconds: number | null): string {
  const time = new Date((unixSeconds ?? NaN) * 1000);
  return Number.isNaN(time.getTime()) ? NOTHING : time.toISOString().replace("T", " ").replace(/\..*/, "");
}
