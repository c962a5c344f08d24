-- Removes up to $2 marks of calls that started before $1.
DELETE FROM callfold.retired_calls WHERE NOT revived AND hash IN (
    SELECT hash FROM callfold.retired_calls JOIN callfold.retired_months USING (month)
    WHERE started_at < $1 AND NOT revived LIMIT $2
)
