-- The batches of the shipment $1, or none if another process has begun a later try than $2.
SELECT id, body FROM callfold.outbox
WHERE id = ANY ((SELECT batches FROM callfold.shipment WHERE id = $1 AND try = $2)::bigint[])
ORDER BY id
