SELECT id, k, amount, page, ts FROM events WHERE amount < 500
