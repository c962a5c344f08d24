-- Where a slice that begins at $1 has to end to hold about $2 calls; NULL if the rest is smaller.
SELECT least(
    (SELECT started_at FROM callfold.calls WHERE started_at >= $1 ORDER BY started_at OFFSET $2 LIMIT 1),
    (SELECT started_at FROM callfold.retired_calls WHERE started_at >= $1 ORDER BY started_at OFFSET $2 LIMIT 1)
)
