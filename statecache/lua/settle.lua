-- Replaces exactly what was read of each log, and sets when the call is next due. A log that has
-- been rewritten since it was read is left alone, and entries appended meanwhile stay.
-- KEYS after the logs: the shard's calls that are set aside, and its lease.
-- ARGV after the common ones: 5 how long a finished call's marker stays (ms), 6 the lease's owner;
--   then for each log: what was read and what to do (see meta below), the due score or nothing,
--   and the bytes that take the place of what was read or, with ASIDE, the reason.
-- Returns 1.
local KEEP, NOTIFY, ASIDE = 1, 2, 4
local MINUTE, HOUR = 60000, 3600000
local aside = KEYS[#KEYS - 1]
local schedule, unschedule = gather('ZADD', KEYS[1]), gather('ZREM', KEYS[1])
local next_generation, band, changed, released = sub(fresh, 1, 8), bit.band, {}, {}
local any_aside = call('EXISTS', aside) == 1

-- set_aside waits as long again as the call has been failing, within bounds.
local function set_aside(id, reason, grown)
  local since = string.match(call('HGET', aside, id) or now, '^%d+')
  call('HSET', aside, id, since .. ' ' .. reason)
  local delay = grown and 0 or math.min(math.max(now - since, MINUTE), HOUR)
  schedule(string.format('%d', now + delay), id)
end

local function release(hashes)
  for i = 1, #hashes, 32 do
    local hash = sub(hashes, i, i + 31)
    released[hash] = (released[hash] or 0) - 1
  end
end

local arg = 7
for k = FIRST_LOG, #KEYS - 2 do
  local key, meta, wake, replacement = KEYS[k], ARGV[arg], ARGV[arg + 1], ARGV[arg + 2]
  arg = arg + 3
  -- The tail is the last entry's time. After a failover, a log can have the same generation and other entries.
  local generation, tail, read, phase, row, flags, configs = struct.unpack('>c8c8I4BBB', meta)
  local id = sub(key, id_start)
  local header = call('GETRANGE', key, '0', '18')
  local rest = sub(header, 4, 11) == generation and call('GETRANGE', key, read - 8, '-1') or ''

  if header == '' then
    unschedule(id)
    if any_aside then call('HDEL', aside, id) end
  elseif band(flags, ASIDE) ~= 0 then
    -- A log that is cut off inside its header has no generation to compare.
    if #header < HEADER or sub(rest, 1, 8) == tail then set_aside(id, replacement, #rest > 8) end
  elseif #header < HEADER then
    -- Only a discard gets this far with such a log.
    call('DEL', key)
    unschedule(id)
    call('HDEL', aside, id)
  elseif sub(rest, 1, 8) == tail then
    if any_aside then call('HDEL', aside, id) end
    local was, began = byte(header, 2), sub(header, 12)
    rest = sub(rest, 9)
    if rest ~= '' then
      wake = now
      if was ~= ENDED and was > phase then phase = was end
    end
    if phase ~= was then move(key, began, was, phase) end

    if band(flags, KEEP) ~= 0 then
      if phase ~= was or row ~= byte(header, 3) then call('SETRANGE', key, '1', char(phase, row)) end
    else
      local log = char(1, phase, row) .. next_generation .. began .. replacement .. rest
      if wake == '' then call('SET', key, log, 'PX', ARGV[5]) else call('SET', key, log) end
      release(sub(meta, configs))
    end
    if wake == '' then unschedule(id) else schedule(wake, id) end
    if band(flags, NOTIFY) ~= 0 then changed[#changed + 1] = key end
  end
end

schedule()
unschedule()
for hash, by in pairs(released) do
  if call('HINCRBY', KEYS[6], hash, by) <= 0 then
    call('HDEL', KEYS[6], hash)
    call('HDEL', KEYS[5], hash)
  end
end
if call('GET', KEYS[#KEYS]) == ARGV[6] then call('DEL', KEYS[#KEYS]) end
return finish(changed, 1)
