/** The script that is being written, and what the server makes of it. */

import { useEffect, useState } from "preact/hooks";
import { call, Problem } from "../api/client";
import type { Explanation } from "../api/types";

/** A script may hold passwords, so it is kept no longer than the browser's tab. */
const KEY = "isobar.draft";
const TYPING_PAUSE_MS = 400;

const EXAMPLE = `-- The sales of each product in every two seconds, from made-up orders.
SET 'slo.latency' = '500 ms';

CREATE TABLE orders (
  product INT,
  amount INT,
  placed TIMESTAMP(3),
  WATERMARK FOR placed AS placed - INTERVAL '1' SECOND
) WITH (
  'connector' = 'datagen', 'rows-per-second' = '10000',
  'fields.product.min' = '1', 'fields.product.max' = '50',
  'fields.amount.min' = '1', 'fields.amount.max' = '500'
);

SELECT window_end, product, COUNT(*) AS orders, SUM(amount) AS sales
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(placed), INTERVAL '2' SECOND))
GROUP BY window_start, window_end, product;
`;

export function useDraft(): [string, (text: string) => void] {
  const [text, setText] = useState(() => sessionStorage.getItem(KEY) ?? EXAMPLE);
  useEffect(() => sessionStorage.setItem(KEY, text), [text]);
  return [text, setText];
}

interface Checked {
  text: string;
  explanation?: Explanation;
  problem?: Problem;
}

/** Asks whenever the typing pauses. Until the answer comes, it gives the one for an earlier `text`. */
export function useExplanation(text: string, rate: number | null): Checked | undefined {
  const [checked, setChecked] = useState<Checked>();
  useEffect(() => {
    let isWanted = true;
    const check = async () => {
      const answer = await call<Explanation>("POST", "explain", { script: { text }, rate }).then(
        (explanation) => ({ explanation }),
        (thrown: unknown) => ({ problem: Problem.from(thrown) }),
      );
      if (isWanted) setChecked({ text, ...answer });
    };
    const timer = setTimeout(() => void check(), TYPING_PAUSE_MS);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [text, rate]);
  return checked;
}
