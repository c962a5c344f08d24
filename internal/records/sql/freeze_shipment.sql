-- Makes the oldest batches, of about $2 facts together, the shipment $1, unless one is still under way.
UPDATE callfold.outbox SET shipment = $1, frozen_at = clock_timestamp()
WHERE NOT EXISTS (SELECT FROM callfold.outbox WHERE shipment IS NOT NULL)
  AND id IN (
    SELECT id FROM (
        SELECT id, sum(facts) OVER (ORDER BY id) - facts AS before FROM callfold.outbox ORDER BY id LIMIT 10000
    ) AS oldest
    WHERE before < $2
)
