import { percent } from "../format";
import type { Tone } from "../health";

/** The optimizer plans for at most 85%. */
export function toneOfLoad(share: number): Tone {
  return share >= 0.85 ? "bad" : share >= 0.6 ? "warn" : "good";
}

/** A bar with its value beside it, so that colour is never the only sign. */
export function Meter({
  share,
  tone = toneOfLoad(share),
  text = percent(share),
}: {
  share: number;
  tone?: Tone;
  text?: string;
}) {
  return (
    <span class={`meter ${tone}`}>
      <span class="track">
        <span style={{ width: `${Math.min(1, share) * 100}%` }} />
      </span>
      {text}
    </span>
  );
}
