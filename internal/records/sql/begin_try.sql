-- Makes the oldest batches, of about $2 facts together, the shipment $1. If one is still under way,
-- begins another try of that instead. Returns no row if there is nothing to ship.
INSERT INTO callfold.shipment AS s (id, try, batches)
SELECT $1, 1, coalesce(array_agg(id), '{}')
FROM (SELECT id, sum(facts) OVER (ORDER BY id) - facts AS before FROM callfold.outbox ORDER BY id LIMIT 10000) AS oldest
WHERE before < $2
HAVING count(*) > 0 OR EXISTS (SELECT FROM callfold.shipment)
ON CONFLICT (single) DO UPDATE SET try = s.try + 1
RETURNING id, try
