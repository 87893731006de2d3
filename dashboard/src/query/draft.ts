/** The script of a new query. */

import { useSaved } from "../store";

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

/** A script may hold passwords, so it is kept no longer than the browser's tab. */
export function useDraft(): [string, (text: string) => void] {
  const [text = EXAMPLE, setText] = useSaved<string>(sessionStorage, "isobar.draft");
  return [text, setText];
}
