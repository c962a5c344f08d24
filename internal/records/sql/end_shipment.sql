WITH landed AS (DELETE FROM callfold.shipment RETURNING batches)
DELETE FROM callfold.outbox WHERE id = ANY ((SELECT batches FROM landed)::bigint[])
