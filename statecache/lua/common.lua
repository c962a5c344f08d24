-- Shared by append and settle, which both take:
-- KEYS: 1 due, 2 live, 3 gauges, 4 attempts, 5 configs, 6 config uses, then one log a call.
-- ARGV: 1 a new generation and the time (16 bytes), 2 where a call's id starts in its log's key,
--       3 the channel that watchers listen on, 4 the time as a score.
-- A log starts with a header: version, phase, row, generation (8 bytes), when it began (8 bytes).
local HEADER, ENDED, ROW_ENDED, ROW_UNKNOWN, FIRST_LOG = 19, 255, 2, 3, 7
local call, sub, char, byte = redis.call, string.sub, string.char, string.byte
local fresh, id_start, channel, now = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]

local gauges, changed = {}, {}

-- move keeps the live indexes and gauges in step with a call's phase. A call not yet seen was ENDED.
local function move(id, began, from, to)
  local cut = string.find(id, '\0', 1, true)
  local tenant = sub(id, 1, cut)
  if from ~= ENDED then
    local field = tenant .. char(from)
    gauges[field] = (gauges[field] or 0) - 1
  end
  if to ~= ENDED then
    local field = tenant .. char(to)
    gauges[field] = (gauges[field] or 0) + 1
  end
  if from == ENDED then
    call('ZADD', KEYS[2], '0', tenant .. began .. sub(id, cut + 1))
    if sub(id, -4) ~= '\0\0\0\1' then call('ZADD', KEYS[4], '0', id) end
  elseif to == ENDED then
    call('ZREM', KEYS[2], tenant .. began .. sub(id, cut + 1))
    if sub(id, -4) ~= '\0\0\0\1' then call('ZREM', KEYS[4], id) end
  end
end

local function finish()
  for field, by in pairs(gauges) do
    if by ~= 0 and call('HINCRBY', KEYS[3], field, by) == 0 then call('HDEL', KEYS[3], field) end
  end
  if #changed > 0 then call('PUBLISH', channel, table.concat(changed)) end
  return 1
end
