-- Tries each command that locking needs, and returns those that fail with the reason for each.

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
  -- A field without a value is noticed only after every other check, so nothing is written.
  { 'HSET', key, 'probe', '', 'probe' },
  { sharded and 'SPUBLISH' or 'PUBLISH', channel, '' },
  { 'PUBSUB', sharded and 'SHARDNUMSUB' or 'NUMSUB', channel },
}) do
  local reply = redis.pcall(unpack(command))
  local reason = type(reply) == 'table' and reply.err
  if reason and not string.find(reason, 'wrong number of arguments', 1, true) then
    failures[#failures + 1] = { command[1], reason }
  end
end
return failures
