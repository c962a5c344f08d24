-- Starts an erasure with the alias $3 unless it is under way, and adds the calls $4 and $5 to it.
INSERT INTO callfold.erasures AS e (tenant, contact, alias, call_ids, attempts) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (tenant, contact) DO UPDATE SET call_ids = e.call_ids || excluded.call_ids, attempts = e.attempts || excluded.attempts
RETURNING alias, call_ids, attempts
