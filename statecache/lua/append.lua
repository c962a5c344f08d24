-- Appends entries to logs, and brings each call's due time forward if it must be.
-- ARGV after the common ones: 5 the score by which a new log is first looked at, 6 the score for a
--   revision of an ended call, 7 the size past which logs are compacted, 8 a count of configs, and for
--   each its hash, uses and JSON; then for each log a signal and the entry.
--   A signal is empty, or a phase byte and a score.
-- Returns 1.
local first_look, revision, compact_at = ARGV[5], ARGV[6], tonumber(ARGV[7])

local arg = 9
for _ = 1, tonumber(ARGV[8]) do
  if call('HINCRBY', KEYS[6], ARGV[arg], ARGV[arg + 1]) == tonumber(ARGV[arg + 1]) then
    call('HSET', KEYS[5], ARGV[arg], ARGV[arg + 2])
  end
  arg = arg + 3
end

for k = FIRST_LOG, #KEYS do
  local key, signal, entry = KEYS[k], ARGV[arg], ARGV[arg + 1]
  arg = arg + 2
  local id = sub(key, id_start)
  changed[#changed + 1] = id
  local size = call('APPEND', key, entry)
  local before = size - #entry
  local phase, wake = byte(signal) or 0, sub(signal, 2)

  if before == 0 then
    if phase == 0 then phase = 1 end
    call('SET', key, char(1, phase, ROW_UNKNOWN) .. fresh .. entry)
    move(id, sub(fresh, 9), ENDED, phase)
    -- Scores have equally many digits, so they compare as text.
    if wake == '' or wake > first_look then wake = first_look end
  elseif signal ~= '' or before == HEADER then
    local header = call('GETRANGE', key, '0', '18')
    local was, row = byte(header, 2, 3)
    if was == ENDED then
      call('PERSIST', key)
    elseif phase > was then
      call('SETRANGE', key, '1', char(phase))
      move(id, '', was, phase)
    end
    if row == ROW_ENDED and (wake == '' or wake > revision) then wake = revision end
    if row == ROW_UNKNOWN and wake >= first_look then wake = '' end -- the first look comes sooner
  end

  -- Compacting only when a log has doubled keeps the cost linear.
  if size >= compact_at and select(2, math.frexp(size)) > select(2, math.frexp(before)) then wake = now end
  if wake ~= '' then call('ZADD', KEYS[1], 'LT', wake, id) end
end
return finish()
