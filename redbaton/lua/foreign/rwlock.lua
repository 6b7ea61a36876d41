-- RReadWriteLock. The amount is 1 for a reader, and for a writer that has downgraded.

formats.rwlock = {}

local function rwlock_channel(name)
  return 'redisson_rwlock:' .. tagged(name)
end

local function read_hold(name, owner, number)
  return tagged(name) .. ':' .. owner .. ':rwlock_timeout:' .. number
end

local function hold_rwlock(name, owner, lease, reads)
  call('HSET', name, 'mode', reads and 'read' or 'write', reads and owner or owner .. ':write', '1')
  if not reads or call('PTTL', name) < tonumber(lease) then call('PEXPIRE', name, lease) end
  if reads then call('SET', read_hold(name, owner, 1), '1', 'PX', lease) end
  return HELD
end

function formats.rwlock.keep(name, owner, lease, amount)
  local reads, fields = amount == '1', call('HMGET', name, owner, owner .. ':write')
  if not (fields[1] or fields[2]) then return GONE end
  hold_rwlock(name, owner, lease, reads)
  if reads and fields[2] then
    call('HDEL', name, owner .. ':write')
    publish(rwlock_channel(name), '1')
  end
  return HELD
end

function formats.rwlock.take(name, owner, lease, amount)
  local time_left, reads = call('PTTL', name), amount == '1'
  local mode = time_left ~= -2 and (call('HGET', name, 'mode') or in_another_format())
  if not mode or (reads and mode == 'read') then return hold_rwlock(name, owner, lease, reads) end
  return formats.rwlock.keep(name, owner, lease, amount) == HELD and HELD or WAITING, time_left
end

function formats.rwlock.give(name, owner)
  if call('HEXISTS', name, owner .. ':write') == 1 then
    call('DEL', name)
    publish(rwlock_channel(name), '1')
    -- Java misses that if it is about to sleep, but remembers this.
    return publish(rwlock_channel(name), '0')
  elseif call('HDEL', name, owner) == 0 then
    return
  end
  call('DEL', read_hold(name, owner, 1))
  -- Readers whose holds have all expired are dead, and must not keep the lock.
  local fields, longest = call('HGETALL', name), 0
  for i = 1, #fields, 2 do
    for number = 1, tonumber(fields[i + 1]) or 0 do
      longest = math.max(longest, call('PTTL', read_hold(name, fields[i], number)))
    end
  end
  if longest > 0 then return call('PEXPIRE', name, whole(longest)) end
  call('DEL', name)
  publish(rwlock_channel(name), '0')
end
