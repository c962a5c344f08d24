-- Shared by append and settle, which both take:
-- KEYS: 1 due, 2 live, 3 gauges, 4 attempts, 5 configs, 6 config uses, then one log a call.
-- ARGV: 1 a new generation and the time (16 bytes), 2 where a call's id starts in its log's key,
--       3 the channel that watchers listen on, 4 the time as a score.
-- A log starts with a header: version, phase, row, generation (8 bytes), when it began (8 bytes).
local HEADER, ENDED, ROW_ENDED, ROW_UNKNOWN, FIRST_LOG = 19, 255, 2, 3, 7
local KEYS, ARGV, call, sub, char, byte, find = KEYS, ARGV, redis.call, string.sub, string.char, string.byte, string.find
local fresh, id_start, channel, now = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]

-- Calling a command costs more than most of them do, so members are gathered and given together.
-- gather returns a function that takes one or two arguments, and runs the command when given nothing.
local UNPACK_MOST = 4000
local function gather(...)
  local args, fixed = {...}, select('#', ...)
  local n = fixed
  return function(a, b)
    if a then
      n = n + 1
      args[n] = a
      if b then
        n = n + 1
        args[n] = b
      end
    end
    if n > UNPACK_MOST or (not a and n > fixed) then
      call(unpack(args, 1, n))
      n = fixed
    end
  end
end
local add_live, remove_live = gather('ZADD', KEYS[2]), gather('ZREM', KEYS[2])

-- A tenant's gauges are one value, with a count for each phase. It is too long for the hash to be kept
-- as a list, in which finding a tenant would take longer than all else that a report needs.
local PHASES = 10
local GAUGES, NO_CALLS = '>' .. string.rep('i8', PHASES), string.rep('\0', 8 * PHASES)
local gauges = {}

-- move keeps the live indexes and gauges in step with a call's phase. A call not yet seen was ENDED.
local function move(key, began, from, to)
  local cut = find(key, '\0', id_start, true)
  local tenant = sub(key, id_start, cut - 1)
  local changes = gauges[tenant]
  if not changes then
    changes = {}
    gauges[tenant] = changes
  end
  changes[from], changes[to] = (changes[from] or 0) - 1, (changes[to] or 0) + 1
  if from == ENDED then
    add_live('0', tenant .. '\0' .. began .. sub(key, cut + 1))
    if sub(key, -4) ~= '\0\0\0\1' then call('ZADD', KEYS[4], '0', sub(key, id_start)) end
  elseif to == ENDED then
    remove_live(tenant .. '\0' .. began .. sub(key, cut + 1))
    if sub(key, -4) ~= '\0\0\0\1' then call('ZREM', KEYS[4], sub(key, id_start)) end
  end
end

-- finish tells watchers of the logs in a table, from the place given.
local function finish(changed, first)
  add_live()
  remove_live()
  local set, clear = gather('HSET', KEYS[3]), gather('HDEL', KEYS[3])
  for tenant, changes in pairs(gauges) do
    local counts = {struct.unpack(GAUGES, call('HGET', KEYS[3], tenant) or NO_CALLS)}
    for phase, by in pairs(changes) do
      if counts[phase] then counts[phase] = counts[phase] + by end
    end
    local packed = struct.pack(GAUGES, unpack(counts, 1, PHASES))
    if packed == NO_CALLS then clear(tenant) else set(tenant, packed) end
  end
  set()
  clear()
  if changed[first] then call('PUBLISH', channel, table.concat(changed, '', first)) end
  return 1
end
