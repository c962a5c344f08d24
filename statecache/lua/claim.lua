-- Lists a shard's due calls, unless another finalizer is at work on it. The lease only spreads
-- work: nothing goes wrong when two finalizers take the same call.
-- KEYS: 1 due, 2 lease.
-- ARGV: 1 the time as a score, 2 the most calls to take, 3 the lease's owner, 4 its length (ms).
-- Returns ids and scores in turn, the longest overdue first.
local owner = redis.call('GET', KEYS[2])
if owner and owner ~= ARGV[3] then return {} end
local due = redis.call('ZRANGE', KEYS[1], '-inf', ARGV[1], 'BYSCORE', 'LIMIT', 0, ARGV[2], 'WITHSCORES')
if #due > 0 then redis.call('SET', KEYS[2], ARGV[3], 'PX', ARGV[4]) end
return due
