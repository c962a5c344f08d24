-- Counts how many logs, from the first, it takes to reach a size.
-- KEYS: the logs.
-- ARGV: 1 the size in bytes.
-- Returns that count, or the number of logs if together they are smaller.
local room = tonumber(ARGV[1])
for k = 1, #KEYS do
  room = room - redis.call('STRLEN', KEYS[k])
  if room <= 0 then return k end
end
return #KEYS
