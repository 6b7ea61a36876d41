-- What every batch settles first: the layout, the time, the grace, its own turn, and its tokens.

local now_us = client_time
if not has(options, NO_TIME) then
  local time = pcall_redis('TIME')
  if time.err then
    return { err = 'NOTIME ' .. time.err }
  end
  now_us = time[1] * 1000000 + time[2]
end
local now = (now_us - now_us % 1000) / 1000

local layout, stamp, clock, session = fetched[1], fetched[2], fetched[3], fetched[4]
local CLOCK = '>I7 I7 I6 I6 I4'
local counter, epoch, grace_until, sweep_at, sweep_cursor = 0, now_us, 0, 0, '0'
local forgot, last_term = not layout, term

if layout == ARGV[2] then
  local rest
  counter, epoch, grace_until, sweep_at, last_term, rest = unpack_record(CLOCK, clock)
  sweep_cursor = sub(clock, rest)
elseif layout then
  return { err = 'LAYOUT ' .. layout }
elseif call('HLEN', KEY) > 0 then
  return { err = 'WRONGTYPE a hash without a layout' }
elseif has(options, REDIRECTED) then
  return { err = 'STALE the bucket has moved back' }
else
  changed.layout = ARGV[2]
  if has(options, INIT) then
    -- Someone listening shows that the namespace is not new, whatever the caller believes.
    local verb = has(options, SHARDED) and 'SHARDCHANNELS' or 'CHANNELS'
    forgot = pcall_redis('PUBSUB', verb, ARGV[3] .. '*')[1] ~= nil
  end
end

-- Asked on every batch, since a proxy can swap servers under an open connection.
if not has(options, NO_INFO) then
  local info = pcall_redis('INFO', 'replication')
  if type(info) ~= 'string' then
    return { err = 'NOINFO ' .. info.err }
  elseif not find(info, 'role:master', 1, true) then
    return { err = 'READONLY the server is a replica' }
  end
  local HISTORY_LENGTH = #'master_replid:' + 40
  if not (stamp and find(info, sub(stamp, 1, HISTORY_LENGTH), 1, true)) then
    local process = string.match(call('INFO', 'server'), 'run_id:%x+')
    changed.stamp = string.match(info, 'master_replid:%x+') .. ' ' .. process
    -- A first replica gives the same process a new history with no predecessor, and loses nothing.
    local unbroken = stamp and find(stamp, process, 1, true) and find(info, 'master_replid2:0+\r')
    forgot = forgot or (layout and not unbroken)
  end
end

-- A primary that Sentinels deposed and reinstated may have noticed nothing. Only their clients
-- send a term, and the first term, 1, has no predecessor.
if term > 0 and term ~= last_term then
  forgot, last_term = forgot or term > 1 or last_term > 1, term
end

if forgot then
  epoch, grace_until = max(epoch + 1, now_us), max(grace_until, now + grace)
end
local recovering = now < grace_until

-- A batch delayed on a dead socket must not undo what its successors did. The session remembers
-- the newest number for as long as an older batch could still run.
local SESSION = '>I6 I6'
local session_expires, newest_number = 0, 0
if session then
  session_expires, newest_number = unpack_record(SESSION, session)
end
if batch_number <= newest_number or (last_slot >= FIRST_SLOT and batch_expires < now) then
  return { err = 'STALE the batch came too late' }
end
session_expires = max(session_expires, batch_expires, now + max_lease)
session = pack(SESSION, session_expires, batch_number) .. ARGV[4]

-- Tokens need only rise per name, so each name's first grant in a batch gets the same block.
-- Blocks shrink rather than run far ahead of the clock, which is all that survives a flush.
local LONGEST_TURN, LONGEST_LEAD_US = 64, 10000
local first_token = max(counter + 1, now_us)
local block = max(1, min(LONGEST_TURN, now_us + LONGEST_LEAD_US - first_token))
counter = first_token + block - 1
