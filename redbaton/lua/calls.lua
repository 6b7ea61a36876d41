-- Operations that have no ticket: each asks a question or makes one change, and is answered.

local ANSWER = mail.ANSWER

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

-- Looks for the token from the ticket `id` on. In a long list it answers with where to go on.
local function revoke(lock, args)
  local token, id = unpack_record('>I8 c15', args)
  if inspect.reads_left <= 0 then return mail.AGAIN end
  if id == NONE or not records.find(lock, id) then id = lock.head end
  while id ~= NONE do
    local ticket = records.peek(lock, id)
    if has_token(lock, ticket, token) then break end
    if inspect.reads_left <= 0 then return ANSWER, 0, id end
    id, inspect.reads_left = ticket.after, inspect.reads_left - 1
  end
  local ticket = id ~= NONE and holder(lock, id)
  if not ticket then
    return mail.GONE
  elseif not has(ticket.flags, REVOKED) then
    ticket.flags = ticket.flags + REVOKED
    -- A holder that is being probed can no longer answer, so it gets its whole lease.
    if has(ticket.flags, PROBED) then ticket.renewed = now end
  end
  ticket.lease = min(ticket.lease, now - ticket.renewed + max_lease)
  queue.track(lock, ticket)
  queue.warn_next(lock)
  mail.notify(ticket.id, lock.checksum, mail.REVOKED)
  return ANSWER, max(0, ticket.renewed + ticket.lease - now)
end

-- Makes every later token of this bucket higher than the one that a multi-lock is about to use.
local function raise(_, args)
  counter = max(counter, (unpack_record('>I7', args)))
  return ANSWER
end

-- Spends the period of a lock that is held, unless its acquire did. Answers 1 if the job may have run
-- in this period before, unknown to the server.
local function spend(lock, args, _, is_repeat)
  local id, period, is_spent, skips_if_unsure = unpack_record('>c15 I6 B B', args)
  if not holder(lock, id) then
    return mail.GONE
  elseif is_spent == 0 and not is_repeat and lock.keep_until > now then
    return mail.ALREADY_RAN, lock.keep_until - now
  end
  local period_end = lock.keep_until > now and lock.keep_until or now - now % period + period
  local is_unsure = select(2, read_losses()) > max(0, period_end - period)
  if is_unsure and skips_if_unsure == 1 then
    return mail.MAY_HAVE_RUN, max(0, period_end - now)
  end
  lock.keep_until = period_end
  return ANSWER, is_unsure and 1 or 0
end

-- In three groups: calls that are safe to repeat, those that are not, and those that must also
-- outlive a failover.
local handlers = {
  inspect.one, inspect.page, raise,
  resize, release, revoke, latch.count_down,
  detach, spend, latch.create, latch.delete,
}
local LAST_REPEATABLE, LAST_UNREPLICATED = 3, 7
local RECEIPT = '>I6 I7 I7 B'
local STARTED_OVER, PENDING = 1, 2

-- A receipt answers a call that is sent again. A call that must outlive a failover is sent again until
-- the replicas have its receipt, and simply runs anew on a successor that has none.
return function(lock, id, args)
  local verb = byte(args)
  local handler, receipt = handlers[verb], verb > LAST_REPEATABLE and read('R' .. id)
  local entry, offset, offset_epoch, flags = nil, 0, 0, 0
  if receipt then
    local _, rest
    _, offset, offset_epoch, flags, rest = unpack_record(RECEIPT, receipt)
    entry = sub(receipt, rest)
  end
  -- A lifetime or a period could end during the wait, so each visit brings it up to date.
  if not receipt or has(flags, PENDING) and (handler == detach or handler == spend) then
    local keep_until = lock.keep_until
    local code, number, text = handler(lock, sub(args, 2), id, receipt)
    entry = mail.entry(id, lock.checksum, code, number, text)
    if verb <= LAST_REPEATABLE or code ~= ANSWER then return entry end
    -- The next period has been spent, and needs confirming too. If that ends as well, the period is
    -- shorter than the replicas' lag, and the wait would never end.
    if receipt and lock.keep_until ~= keep_until and not has(flags, STARTED_OVER) then
      receipt, offset_epoch, flags = false, 0, flags + STARTED_OVER
    end
  end

  local is_safe = true
  if verb > LAST_UNREPLICATED then
    -- The offset covers the write only once that has been committed, so on the second visit.
    if receipt and offset_epoch ~= epoch then
      offset, offset_epoch = use_replicas().offset(), epoch
      awaits_replicas = find(replication, 'state=online', 1, true)
    end
    is_safe = use_replicas().have(receipt and offset or math.huge)
    -- In the first part of a grace clients may believe two primaries, and either may be this one.
    is_safe = is_safe and grace_left <= max_lease
  end
  flags = flags % PENDING + (is_safe and 0 or PENDING)
  changed['R' .. id] = pack(RECEIPT, batch_expires, offset, offset_epoch, flags) .. entry
  return is_safe and entry or mail.entry(id, lock.checksum, mail.UNREPLICATED)
end
