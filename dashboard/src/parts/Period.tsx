import { type JobRoute, setOptions } from "../route";

const PERIODS = new Map([
  ["2m", 120],
  ["15m", 900],
  ["1h", 3600],
  ["6h", 21_600],
  ["1d", 86_400],
  ["7d", 604_800],
]);
const USUAL_SECONDS = 900;

/** The seconds of history that the link asks for. */
export function periodOf(route: JobRoute): number {
  return PERIODS.get(route.options.get("period") ?? "") ?? USUAL_SECONDS;
}

export function PeriodSwitch({ route }: { route: JobRoute }) {
  return (
    <div class="switch" role="group" aria-label="Period">
      {[...PERIODS].map(([period, seconds]) => (
        <button aria-pressed={seconds === periodOf(route)} onClick={() => setOptions(route, { period })}>
          {period}
        </button>
      ))}
    </div>
  );
}
