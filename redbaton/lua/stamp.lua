-- Runs when the stamp does not match the server. Writes a new one, and judges what the change
-- means: it sets `forgot` and `lost`, which `identity.lua` describes.

local server = call('INFO', 'server')
local process = string.match(server, 'run_id:%x+')
changed.stamp = string.match(replication, 'master_replid:%x+') .. ' ' .. process .. ' ' .. ARGV[5]

local old_history, old_process, old_database, was_imported
if stamp then
  old_history, old_process = string.match(stamp, '^master_replid:(%x+) (run_id:%x+)')
  old_database, was_imported = string.match(stamp, ' db:%d+'), find(stamp, ' imported$')
end

local started = now - now % 1000 - 1000 * (tonumber(string.match(server, 'uptime_in_seconds:(%d+)')) or 0)
local commands = layout and pcall_redis('INFO', 'commandstats')
local function has_run(name)
  return type(commands) == 'string' and find(commands, 'cmdstat_' .. name, 1, true) ~= nil
end
local was_given_a_role = has_run('replicaof:') or has_run('slaveof:') or has_run('failover:')

if not layout then
  if has(options, UNUSED) then changed.losses = pack(LOSSES, 1, started) end
elseif not stamp or old_database and not find(changed.stamp .. ' ', old_database .. ' ', 1, true) then
  lost = true
elseif same_history then
  -- While the slot was being imported, its owner may have given up the move and made a bucket of
  -- its own.
  forgot = was_imported and not find(ARGV[5], ' imported$')
elseif old_process == process then
  -- A first replica gives a process a new history, and loses nothing. A spell as a replica can leave
  -- the same trace, so the process must be known never to have been one. A cluster changes roles
  -- without a command, and CONFIG RESETSTAT forgets the commands.
  lost = was_given_a_role or has(options, CLUSTER) or not has_run('info:') or has_run('config:')
    or has_run('config|resetstat:') or not find(replication, 'master_replid2:0+\r')
else
  forgot = true
  -- A process younger than the bucket's last write loaded it from a file, which may be an old one.
  -- Its age is known to a second, so in that second a promotion decides.
  local last_write = sweep_at - SWEEP_REST
  local restarted = started > sweep_at or started + 1000 > last_write and not was_given_a_role
  -- Clients with the old primary's address were at work, and may be still. Nothing shows when they stop.
  if term > 0 and not has(options, FORCE) and (tonumber(access) or 0) > last_write then
    changed.access = string.rep('9', 15)
  end
  -- A migrated key is whole. A replica has all that was confirmed if it followed the very server that
  -- wrote the stamp, and not so long ago that it may have been given up.
  local migrated = has(options, CLUSTER) and find(replication, 'master_replid2:0+\r')
  local followed = find(replication, 'master_replid2:' .. old_history, 1, true)
    and now - last_write <= REPLICA_PATIENCE
  lost = restarted or not (migrated or followed)
end
