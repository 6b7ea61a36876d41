-- RSemaphore, RPermitExpirableSemaphore and RCountDownLatch.

local function semaphore_channel(name)
  return 'redisson_sc:' .. tagged(name)
end

local function permits_key(name)
  return tagged(name) .. ':timeout'
end

local function credit(name, amount)
  local free = call('INCRBY', name, amount)
  -- Java's listener throws on a negative count.
  if free > 0 then publish(semaphore_channel(name), whole(free)) end
end

local function set_permits(name, _, _, amount)
  if counter(name) then return ANSWER, 0 end
  credit(name, amount)
  return ANSWER, 1
end

-- The format records no owners, so a receipt is what lets permits return exactly once. It
-- outlives the lease, because they never return by themselves.
formats.semaphore = { create = set_permits }
local RECEIPT_LIFETIME = '86400000'

function formats.semaphore.keep(_, owner)
  return call('PEXPIRE', receipt(owner), RECEIPT_LIFETIME) == 1 and HELD or GONE
end

function formats.semaphore.take(name, owner, _, amount)
  if formats.semaphore.keep(name, owner) == HELD then return HELD end
  if call('EXISTS', permits_key(name)) == 1 then in_another_format() end
  if (counter(name) or 0) < tonumber(amount) then return WAITING, -1 end
  call('SET', receipt(owner), '1', 'PX', RECEIPT_LIFETIME)
  call('DECRBY', name, amount)
  return HELD
end

function formats.semaphore.give(name, owner, _, amount)
  if call('DEL', receipt(owner)) == 1 and counter(name) then credit(name, amount) end
end

function formats.semaphore.count(name)
  return ANSWER, counter(name) or 0
end

formats.expirable = { create = set_permits }

local function reclaim(name)
  local exists = counter(name)
  local expired = call('ZREMRANGEBYSCORE', permits_key(name), 0, ARGV[2])
  if exists and expired > 0 then credit(name, expired) end
  return counter(name) or 0
end

-- Java expects a permit to be 16 bytes.
local function permit(owner, number)
  return string.sub(redis.sha1hex(owner .. ':' .. number), 1, 16)
end

local function lease_permits(name, owner, lease, amount)
  for number = 1, amount do
    call('ZADD', permits_key(name), whole(now + lease), permit(owner, number))
  end
  return HELD
end

function formats.expirable.keep(name, owner, lease, amount)
  for number = 1, amount do
    if not call('ZSCORE', permits_key(name), permit(owner, number)) then return GONE end
  end
  return lease_permits(name, owner, lease, amount)
end

function formats.expirable.take(name, owner, lease, amount)
  local free = reclaim(name)
  if formats.expirable.keep(name, owner, lease, amount) == HELD then return HELD end
  if free < tonumber(amount) then
    local soonest = call('ZRANGE', permits_key(name), 0, 0, 'WITHSCORES')[2]
    return WAITING, soonest and math.min(soonest - now, tonumber(lease)) or -1
  end
  call('DECRBY', name, amount)
  return lease_permits(name, owner, lease, amount)
end

function formats.expirable.give(name, owner, _, amount)
  local returned = 0
  for number = 1, amount do
    returned = returned + call('ZREM', permits_key(name), permit(owner, number))
  end
  if returned > 0 and counter(name) then credit(name, returned) end
end

function formats.expirable.count(name)
  return ANSWER, reclaim(name)
end

formats.latch = { count = formats.semaphore.count, give = function() end }

local function latch_channel(name)
  return 'redisson_countdownlatch__channel__{' .. name .. '}'
end

function formats.latch.take(name)
  return (counter(name) or 0) > 0 and WAITING or ANSWER, -1
end

function formats.latch.create(name, _, _, amount)
  if counter(name) then return ANSWER, 0 end
  call('SET', name, amount)
  publish(latch_channel(name), '1')
  return ANSWER, 1
end

function formats.latch.count_down(name)
  local remaining = (counter(name) or 0) - 1
  if remaining > 0 then return ANSWER, call('DECR', name) end
  if remaining == 0 then
    call('DEL', name)
    publish(latch_channel(name), '0')
  end
  return ANSWER, 0
end
