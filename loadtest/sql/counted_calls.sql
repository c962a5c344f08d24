-- ClickHouse: which of some calls have their outcome. The ids come as one string, which is far cheaper to parse than a list.
SELECT groupUniqArray(call_id) FROM facts
WHERE call_id IN splitByChar(' ', ?) AND sign = 1 AND status != 'TRANSCRIBING'
SETTINGS max_threads = 1
