-- Begins another try of the shipment that is under way, if there is one.
UPDATE callfold.outbox SET try = try + 1 WHERE shipment IS NOT NULL RETURNING shipment, try
