-- What the facts and each rollup of the counters add up to, in the shape of tally.
SELECT 'the facts' AS source, concat(tenant, ' ', status) AS name,
    toInt64(sum(sign)), toInt64(sum(sign * toInt64(turns))), toInt64(sum(sign * coalesce(talk_seconds, 0))),
    toInt64(sum(sign * coalesce(cost, 0)) * 10000)
FROM facts GROUP BY name
UNION ALL
SELECT concat('the counters (detailed ', toString(detailed), ', daily ', toString(daily), ')') AS source, concat(tenant, ' ', status) AS name,
    toInt64(sum(n_calls)), toInt64(sum(sum_turns)), toInt64(intDiv(sum(sum_talk_us), 1000000)), toInt64(sum(sum_cost) * 10000)
FROM counters GROUP BY source, name
