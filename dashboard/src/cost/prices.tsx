/** The user's prices, which stay in the browser. */

import { useSaved } from "../store";
import type { Account } from "./account";

export type Unit = "machine" | "slot";

/** Each is for one unit for an hour. A fixed size may be cheaper, since it can be paid for in advance. */
export interface Prices {
  held?: number;
  fixed?: number;
}

export interface Costs {
  held: number;
  fixed: number;
}

export function usePrices(unit: Unit): [Prices, (prices: Prices) => void] {
  const [prices = {}, setPrices] = useSaved<Prices>(localStorage, `isobar.prices.${unit}`);
  return [prices, setPrices];
}

export function costsOf({ heldHours, fixedHours }: Account, { held, fixed }: Prices): Costs | undefined {
  return held === undefined ? undefined : { held: heldHours * held, fixed: fixedHours * (fixed ?? held) };
}

interface Props {
  unit: Unit;
  prices: Prices;
  onChange: (prices: Prices) => void;
}

export function PriceFields({ unit, prices, onChange }: Props) {
  const field = (kind: keyof Prices, label: string, placeholder: string) => (
    <label class="inline">
      {label}
      <input
        type="number"
        min="0"
        step="any"
        placeholder={placeholder}
        defaultValue={prices[kind] ?? ""}
        onInput={({ currentTarget: { valueAsNumber } }) =>
          onChange({ ...prices, [kind]: valueAsNumber > 0 ? valueAsNumber : undefined })
        }
      />
    </label>
  );
  return (
    <>
      {field("held", `Price of a ${unit}-hour`, "Any currency")}
      {field("fixed", "Price at a fixed size", "The same")}
    </>
  );
}
