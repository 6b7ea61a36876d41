-- What every batch settles first: the time, the layout, and its own turn.

local now_us = client_time
if not has(options, NO_TIME) then
  local time = pcall_redis('TIME')
  if time.err then
    return { err = 'NOTIME ' .. time.err }
  end
  now_us = time[1] * 1000000 + time[2]
end
local now = (now_us - now_us % 1000) / 1000

-- The server's clock may have been stepped forward. So a lease or a grace is over only once the
-- client's own clock agrees that so much time has passed.
local certain_now = min(now, earliest_time)

local layout, stamp, clock, session, access = unpack(fetched, 1, 5)
local CLOCK = '>I7 I7 I6 I6 I4'
local counter, epoch, grace_until, sweep_at, last_term, sweep_cursor = 0, now_us, 0, 0, term, '0'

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
end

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
