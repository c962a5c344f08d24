-- The places of those keys whose rows retention has dropped. Their marks are kept from now on.
WITH found AS (
    SELECT k.n, r.hash
    FROM unnest($1::text[], $2::text[], $3::integer[]) WITH ORDINALITY AS k (tenant, call_id, attempt, n)
    JOIN callfold.retired_calls AS r ON r.hash = callfold.call_hash(k.tenant, k.call_id, k.attempt)
    JOIN callfold.retired_months USING (month)
), kept AS (
    UPDATE callfold.retired_calls SET revived = true WHERE hash IN (SELECT hash FROM found) AND NOT revived
)
SELECT n FROM found
