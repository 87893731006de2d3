import { type Route, setOption } from "../route";

const PERIODS = new Map([
  ["2m", 120],
  ["15m", 900],
  ["1h", 3600],
  ["6h", 21_600],
  ["1d", 86_400],
  ["7d", 604_800],
]);

/** The seconds of history that the link asks for. */
export function periodOf(route: Route, usualSeconds = 900): number {
  return PERIODS.get(route.options.get("period") ?? "") ?? usualSeconds;
}

export function PeriodSwitch({ chosen }: { chosen: number }) {
  return (
    <div class="switch" role="group" aria-label="Period">
      {[...PERIODS].map(([period, seconds]) => (
        <button aria-pressed={seconds === chosen} onClick={() => setOption("period", period)}>
          {period}
        </button>
      ))}
    </div>
  );
}
