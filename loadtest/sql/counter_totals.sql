-- ClickHouse: each of the four rollups must hold every call once.
SELECT toUInt8(detailed * 2 + daily) AS which, toString(tenant), toString(status),
    sum(n_calls) AS calls, sum(sum_turns) AS turns, sum(sum_talk_us) AS talk, toInt64(sum(sum_cost) * 1000000) AS cost
FROM counters
GROUP BY which, tenant, status
HAVING (calls, turns, talk, cost) != (0, 0, 0, 0)
