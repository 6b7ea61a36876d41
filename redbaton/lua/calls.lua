-- Operations that have no ticket: each asks a question or makes one change, and is answered.

local NONE, ANSWER = records.NONE, mail.ANSWER

local function summarize(lock, most)
  if records.vacant(lock) then
    return ''
  end
  local parts = {
    pack('>B I4 I4 I6 c15 I2', lock.kind, lock.limit, lock.used,
      max(0, lock.keep_until - now), lock.latest, #lock.extra),
    lock.extra,
  }
  -- The latest holder comes first, so that a caller who wants only it need not walk the list.
  if lock.used > 0 and lock.latest ~= NONE then
    parts[3] = mail.describe(records.ticket(lock.latest))
  end
  local id = lock.head
  while id ~= NONE and most > 0 do
    local ticket = records.ticket(id)
    if id ~= lock.latest and ticket.renewed + ticket.lease > now then
      parts[#parts + 1] = mail.describe(ticket)
    end
    id, most = ticket.after, most - 1
  end
  parts[#parts + 1] = id ~= NONE and '\1' or '\0'
  return table.concat(parts)
end

local function inspect(lock, args)
  local kind, limit, most = unpack_record('>B I4 I2', args)
  if kind > 0 then
    local refusal, detail = queue.adopt(lock, kind, limit)
    if refusal then return refusal, detail end
  end
  return ANSWER, now, summarize(lock, most)
end

local function resize(lock, args)
  local declared, limit = unpack_record('>I4 I4', args)
  local refusal, detail = queue.adopt(lock, records.SEMAPHORE, declared)
  if refusal then return refusal, detail end
  lock.declared, lock.limit = declared, limit
  lock.keep_until = declared == limit and 0 or records.NEVER
  queue.settle(lock)
  return ANSWER
end

local function holder(lock, id)
  local ticket = queue.find(lock, id)
  return ticket and ticket.token > 0 and ticket
end

-- Gives a hold a fixed lifetime from now, in place of its renewals.
local function detach(lock, args)
  local id, lifetime = unpack_record('>c15 I4', args)
  local ticket = holder(lock, id)
  if not ticket then
    return mail.GONE
  elseif has(ticket.flags, records.REVOKED) then
    return mail.REVOKED
  elseif not has(ticket.flags, records.DETACHED) then
    -- The ticket may outlive its owner's session, so it carries the owner's identity itself.
    ticket.flags, ticket.label = ticket.flags + records.DETACHED, ARGV[4] .. ticket.label
  else
    -- Whoever else has the id counts on the time it was promised.
    lifetime = max(lifetime, ticket.renewed + ticket.lease - now)
  end
  ticket.renewed, ticket.lease = now, lifetime
  queue.track(lock, ticket)
  queue.warn_next(lock)
  return ANSWER
end

local function release(lock, id)
  if not holder(lock, id) then
    return mail.GONE
  end
  queue.release(lock, id)
  return ANSWER
end

local READ_ONLY = 1
local handlers = { inspect, resize, detach, release, latch.create, latch.count_down, latch.delete }

-- A call that changes something leaves a receipt, which answers it if it is sent again.
return function(lock, body)
  local id, verb, rest = unpack_record('>c15 B', body)
  local receipt = verb > READ_ONLY and read('R' .. id)
  if receipt then
    return sub(receipt, 7)
  end
  local entry = mail.entry(id, handlers[verb](lock, sub(body, rest), id))
  if verb > READ_ONLY then
    changed['R' .. id] = pack('>I6', batch_expires) .. entry
  end
  return entry
end
