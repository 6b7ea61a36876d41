-- Operations that have no ticket: each asks a question or makes one change, and is answered.

local NONE, ANSWER = records.NONE, mail.ANSWER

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
  elseif has(ticket.flags, REVOKED) then
    return mail.REVOKED
  elseif not has(ticket.flags, DETACHED) then
    -- The ticket may outlive its owner's session, so it carries the owner's identity itself.
    ticket.flags, ticket.label = ticket.flags + DETACHED, ARGV[4] .. ticket.label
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
  queue.release(lock, id, '')
  return ANSWER
end

-- An exclusive ticket answers for every token of its turn.
local function has_token(lock, ticket, token)
  local tokens = lock.kind == records.LOCK and ticket.weight == lock.limit and LONGEST_TURN or 1
  return ticket.token > 0 and ticket.token <= token and token < ticket.token + tokens
end

local function revoke(lock, args)
  local token, id = unpack_record('>I8', args), lock.head
  while id ~= NONE and not has_token(lock, records.ticket(lock, id), token) do
    id = records.ticket(lock, id).after
  end
  local ticket = id ~= NONE and holder(lock, id)
  if not ticket then
    return mail.GONE
  elseif not has(ticket.flags, REVOKED) then
    ticket.flags = ticket.flags + REVOKED
  end
  ticket.lease = min(ticket.lease, now - ticket.renewed + max_lease)
  queue.track(lock, ticket)
  queue.warn_next(lock)
  mail.notify(ticket.id, lock.checksum, mail.REVOKED)
  return ANSWER, ticket.renewed + ticket.lease - now
end

local READ_ONLY = 2
local handlers = {
  inspect.one, inspect.page,
  resize, detach, release, revoke, latch.create, latch.count_down, latch.delete,
}

-- A call that changes something leaves a receipt, which answers it if it is sent again.
return function(lock, id, args)
  local verb = byte(args)
  local receipt = verb > READ_ONLY and read('R' .. id)
  if receipt then
    return sub(receipt, 7)
  end
  local entry = mail.entry(id, lock.checksum, handlers[verb](lock, sub(args, 2), id))
  if verb > READ_ONLY then
    changed['R' .. id] = pack('>I6', batch_expires) .. entry
  end
  return entry
end
