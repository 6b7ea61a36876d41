-- RLock, RFencedLock, RFairLock and the plain lock.

local function lock_channel(name)
  return 'redisson_lock__channel:' .. tagged(name)
end

local function hold(name, owner, lease)
  call('HSET', name, owner, '1')
  call('PEXPIRE', name, lease)
  return HELD
end

local function keep_lock(name, owner, lease)
  if call('HEXISTS', name, owner) == 0 then return GONE end
  call('PEXPIRE', name, lease)
  return HELD
end

local function ask_held_lock(name, owner, lease, time_left)
  if call('HEXISTS', name, 'mode') == 1 then in_another_format() end
  if keep_lock(name, owner, lease) == HELD then return HELD end
  return WAITING, time_left
end

local function take_lock(name, owner, lease)
  local time_left = call('PTTL', name)
  if time_left == -2 then return hold(name, owner, lease) end
  return ask_held_lock(name, owner, lease, time_left)
end

local function give_lock(name, owner)
  if call('HDEL', name, owner) == 1 then publish(lock_channel(name), '0') end
end

formats.lock = { take = take_lock, keep = keep_lock, give = give_lock }

formats.fenced = { keep = keep_lock, give = give_lock }
function formats.fenced.take(name, owner, lease, tokens)
  local code, time_left = take_lock(name, owner, lease)
  if code ~= HELD then return code, time_left end
  return HELD, call('INCRBY', 'redisson_lock_token:' .. tagged(name), tokens) - tokens + 1
end

-- Lets the holder use `token`, by making later tokens higher.
function formats.fenced.raise(name, _, _, token)
  local key = 'redisson_lock_token:' .. tagged(name)
  if tonumber(call('GET', key) or 0) < tonumber(token) then call('SET', key, token) end
  return ANSWER, 0
end

formats.fair = { keep = keep_lock }

-- Returns the keys of the queue, and its first waiter whose deadline has not passed.
local function fair_queue(name)
  local queue, deadlines = 'redisson_lock_queue:' .. tagged(name), 'redisson_lock_timeout:' .. tagged(name)
  while true do
    local head = call('LINDEX', queue, 0)
    local deadline = head and tonumber(call('ZSCORE', deadlines, head) or math.huge)
    if not head or deadline > now then return queue, deadlines, head, deadline end
    call('LPOP', queue)
    call('ZREM', deadlines, head)
  end
end

-- Each Java waiter that acquires takes this much off the deadlines behind it.
local JAVA_WAIT = 300000

function formats.fair.take(name, owner, lease, _, mode)
  local time_left = call('PTTL', name)
  if time_left ~= -2 and ask_held_lock(name, owner, lease) == HELD then return HELD end
  local queue, deadlines, head, head_deadline = fair_queue(name)
  if time_left == -2 then
    if head == owner then
      call('LPOP', queue)
      call('ZREM', deadlines, owner)
    end
    if head == owner or not head then return hold(name, owner, lease) end
    time_left = math.min(head_deadline - now, JAVA_WAIT)
  end
  if mode ~= 'try' then
    local ahead = call('LPOS', queue, owner) or call('RPUSH', queue, owner) - 1
    call('ZADD', deadlines, whole(now + lease + ahead * JAVA_WAIT), owner)
  end
  return WAITING, time_left
end

function formats.fair.give(name, owner)
  if call('ZREM', 'redisson_lock_timeout:' .. tagged(name), owner) == 1 then
    call('LREM', 'redisson_lock_queue:' .. tagged(name), 1, owner)
  end
  call('HDEL', name, owner)
  local _, _, head = fair_queue(name)
  if head and call('EXISTS', name) == 0 then publish(lock_channel(name) .. ':' .. head, '0') end
end

-- A value that the caller chose may be another holder's too, so it needs a receipt to count.
formats.plain = {}

local function holds_plain(name, owner, value)
  return call('GET', name) == value and (value == owner or call('EXISTS', receipt(owner)) == 1)
end

function formats.plain.keep(name, owner, lease, value)
  if not holds_plain(name, owner, value) then return GONE end
  if value ~= owner then call('PEXPIRE', receipt(owner), lease) end
  call('PEXPIRE', name, lease)
  return HELD
end

function formats.plain.take(name, owner, lease, value)
  if call('SET', name, value, 'NX', 'PX', lease) then
    if value ~= owner then call('SET', receipt(owner), '1', 'PX', lease) end
    return HELD
  end
  if is_counter(name) then in_another_format() end
  return formats.plain.keep(name, owner, lease, value) == HELD and HELD or WAITING, -1
end

function formats.plain.give(name, owner, _, value)
  if holds_plain(name, owner, value) then call('DEL', name) end
  if value ~= owner then call('DEL', receipt(owner)) end
end
