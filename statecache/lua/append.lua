-- Appends entries to logs, and brings each call's due time forward if it must be.
-- ARGV after the common ones: 5 the score by which a new log is first looked at, 6 the score for a
--   revision of an ended call, 7 the size past which logs are compacted, 8 a count of configs, and for
--   each its hash, uses and JSON, which may be left empty; then runs of logs that share a signal: a phase
--   or 0, a score or nothing, how many logs, and the entries of each.
-- Returns 1, or 0 with nothing changed if a config was left empty that is not here.
local first_look, revision, compact_at = ARGV[5], ARGV[6], tonumber(ARGV[7])
local QUEUED, frexp = 1, math.frexp
local schedule = gather('ZADD', KEYS[1], 'LT')

local arg = 9 + 3 * ARGV[8]
for i = 9, arg - 1, 3 do
  if ARGV[i + 2] == '' and call('HEXISTS', KEYS[5], ARGV[i]) == 0 then return 0 end
end
for i = 9, arg - 1, 3 do
  if call('HINCRBY', KEYS[6], ARGV[i], ARGV[i + 1]) == tonumber(ARGV[i + 1]) and ARGV[i + 2] ~= '' then
    call('HSET', KEYS[5], ARGV[i], ARGV[i + 2])
  end
end

local k, began = FIRST_LOG, sub(fresh, 9)
while KEYS[k] do
  local phase, asked, last = tonumber(ARGV[arg]), ARGV[arg + 1], k + ARGV[arg + 2] - 1
  arg = arg + 3
  local first_phase = math.max(phase, QUEUED)
  local new_header, phase_byte = char(1, first_phase, ROW_UNKNOWN) .. fresh, char(phase)
  -- Scores have equally many digits, so they compare as text.
  local after_first_look, after_revision = asked == '' or asked >= first_look, asked == '' or asked > revision

  for i = k, last do
    local key, entry, wake = KEYS[i], ARGV[arg], asked
    arg = arg + 1
    local before = 0
    -- Most logs begin with QUEUED, and then one command does.
    if phase ~= QUEUED or not call('SET', key, new_header .. entry, 'NX') then
      before = call('APPEND', key, entry) - #entry
      if before == 0 then call('SET', key, new_header .. entry) end
    end

    if before == 0 then
      move(key, began, ENDED, first_phase)
      if after_first_look then wake = first_look end
    elseif asked ~= '' or before == HEADER then
      local was, row = byte(call('GETRANGE', key, '1', '2'), 1, 2)
      if was == ENDED then
        call('PERSIST', key)
      elseif phase > was then
        call('SETRANGE', key, '1', phase_byte)
        move(key, '', was, phase)
      end
      if row == ROW_ENDED and after_revision then wake = revision end
      if row == ROW_UNKNOWN and after_first_look then wake = '' end -- the first look comes sooner
    end

    -- Compacting only when a log has doubled keeps the cost linear.
    local size = before + #entry
    if size >= compact_at and select(2, frexp(size)) > select(2, frexp(before)) then wake = now end
    if wake ~= '' then schedule(wake, sub(key, id_start)) end
  end
  k = last + 1
end
schedule()
return finish(KEYS, FIRST_LOG)
