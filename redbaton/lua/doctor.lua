-- Tries each command that locking needs, and returns those that fail with the reason for each.
-- It leaves the bucket as it was.

local key, channel, sharded = KEYS[1], ARGV[1], ARGV[2] == '1'
local failures = {}
for _, command in ipairs({
  { 'TIME' },
  { 'INFO', 'replication' },
  { 'HLEN', key },
  { 'HGET', key, 'probe' },
  { 'HMGET', key, 'probe' },
  { 'HSCAN', key, '0', 'COUNT', '1' },
  { 'HDEL', key, 'probe' },
  { sharded and 'SPUBLISH' or 'PUBLISH', channel, '' },
  { 'PUBSUB', sharded and 'SHARDNUMSUB' or 'NUMSUB', channel },
}) do
  local reply = redis.pcall(unpack(command))
  if type(reply) == 'table' and reply.err then failures[command[1]] = reply.err end
end

if not failures.HDEL then
  local reply = redis.pcall('HSET', key, 'probe', '')
  if type(reply) == 'table' then failures.HSET = reply.err else redis.call('HDEL', key, 'probe') end
end

local flat = {}
for command, reason in pairs(failures) do
  flat[#flat + 1] = command
  flat[#flat + 1] = reason
end
return flat
