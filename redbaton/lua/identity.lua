-- Who the server is, and whether the bucket is there.

-- Leased grants may be missing from the bucket.
local forgot = false
-- Even writes that the replicas had confirmed may be missing.
local lost = false

if not layout then
  -- Someone listening shows that the namespace is not new, whatever the caller believes.
  local verb = has(options, SHARDED) and 'SHARDCHANNELS' or 'CHANNELS'
  lost = not has(options, INIT) or pcall_redis('PUBSUB', verb, ARGV[3] .. '*')[1] ~= nil
end

-- Asked on every batch, since a proxy can swap servers under an open connection.
local replication, same_history, is_stamped = '', true, true
if not has(options, NO_INFO) then
  replication = pcall_redis('INFO', 'replication')
  if type(replication) ~= 'string' then
    return { err = 'NOINFO ' .. replication.err }
  elseif not find(replication, 'role:master', 1, true) then
    return { err = 'READONLY the server is a replica' }
  end
  local HISTORY_LENGTH = #'master_replid:' + 40
  same_history = stamp and find(replication, sub(stamp, 1, HISTORY_LENGTH), 1, true)
  is_stamped = same_history and (sub(stamp, -#ARGV[5]) == ARGV[5] or has(options, REDIRECTED))
end
