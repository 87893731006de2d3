SELECT events.id, events.k, events.amount + others.amount AS total
FROM events JOIN others ON events.id = others.id
