-- The weighted first-come, first-served queue of leased tickets behind every primitive.
--
-- A lock's list holds its observers, then its other tickets in order of arrival. All tickets
-- before `cursor` hold the lock or were passed over. No holder expires before `check_at`.

local queue = {}
local NONE, NEVER, ticket_by_id = records.NONE, records.NEVER, records.ticket

local function deadline(ticket)
  return ticket.renewed + ticket.lease
end

local function next_number()
  counter = counter + 1
  return counter
end

-- Records what observers compare against, and sends them away to look at it.
function queue.announce(lock, latest, news)
  lock.latest = latest
  while lock.kind >= records.ELECTION and lock.head ~= NONE do
    local head = ticket_by_id(lock, lock.head)
    if not has(head.flags, OBSERVER) then break end
    records.unlink(lock, head)
    mail.notify(head.id, lock.checksum, mail.CHANGED, news)
  end
end

function queue.remove(lock, ticket)
  records.unlink(lock, ticket)
  if ticket.token > 0 then
    lock.used, lock.holders = lock.used - ticket.weight, lock.holders - 1
    if lock.used == 0 then lock.check_at, lock.scan = NEVER, NONE end
    if lock.latest == ticket.id then queue.announce(lock, NONE) end
  end
end

-- Call whenever a holder's deadline is set.
function queue.track(lock, holder)
  local due = deadline(holder)
  if lock.used == holder.weight then
    lock.check_at, lock.scan = due, NONE
  else
    lock.check_at, lock.soonest = min(lock.check_at, due), min(lock.soonest, due)
  end
end

-- Takes one bounded step of a pass over the list that removes expired tickets.
function queue.expire(lock)
  if lock.scan == NONE then
    lock.scan, lock.soonest = lock.head, NEVER
  end
  local budget, removed = 1024, 0
  while lock.scan ~= NONE and budget > 0 do
    local ticket = ticket_by_id(lock, lock.scan)
    local following = ticket.after
    if deadline(ticket) <= now then
      queue.remove(lock, ticket)
      budget, removed = budget - 1, removed + 1
    else
      if ticket.token > 0 then lock.soonest = min(lock.soonest, deadline(ticket)) end
      budget = budget - 8
    end
    lock.scan = following
  end
  if lock.scan == NONE then
    lock.check_at = lock.used > 0 and lock.soonest or NEVER
  end
  return removed
end

local function draw_token(lock, ticket)
  ticket.token = lock.drew and next_number() or first_token
  lock.drew = true
end

local function grant(lock, ticket)
  draw_token(lock, ticket)
  lock.used, lock.holders = lock.used + ticket.weight, lock.holders + 1
  queue.track(lock, ticket)
  queue.announce(lock, ticket.id)
end

-- A waiter plans to look when the holder it knows of would expire. Only a successor with a
-- shorter lease can expire before that.
function queue.warn_next(lock)
  if lock.cursor ~= NONE and lock.check_at < now + max_lease / 3 then
    local waiter = ticket_by_id(lock, lock.cursor)
    if lock.check_at < waiter.renewed + waiter.lease / 3 then
      mail.notify(waiter.id, lock.checksum, mail.LOOK, max(0, lock.check_at - now))
    end
  end
end

-- Grants from the cursor on, as far as there is room.
function queue.settle(lock)
  local granted = false
  while not recovering and lock.cursor ~= NONE and lock.used < lock.limit do
    local ticket = ticket_by_id(lock, lock.cursor)
    if deadline(ticket) <= now then
      queue.remove(lock, ticket)
    elseif ticket.token > 0 or not mail.reaches(ticket.id, ticket.flags) then
      lock.cursor = ticket.after
    elseif ticket.weight > lock.limit then
      queue.remove(lock, ticket)
      mail.notify(ticket.id, lock.checksum, mail.TOO_MANY, lock.limit)
    elseif lock.used + ticket.weight <= lock.limit then
      lock.cursor, granted = ticket.after, true
      grant(lock, ticket)
      mail.notify(ticket.id, lock.checksum, mail.HELD, ticket.token)
    else
      break
    end
  end
  if granted then queue.warn_next(lock) end
end

function queue.open(field, record, checksum)
  local lock = opened[field]
  if not lock then
    lock = records.lock(field, record, checksum)
    if lock.check_at <= now then
      queue.expire(lock)
      queue.settle(lock)
    end
  end
  return lock
end

-- Returns a ticket unless it is gone. A holder past its deadline is never revived: on a server
-- that took over from another, somebody else may have held the lock since.
function queue.find(lock, id)
  local ticket = records.find(lock, id)
  if ticket and ticket.token > 0 and deadline(ticket) <= now then
    queue.remove(lock, ticket)
    queue.settle(lock)
    return nil
  end
  return ticket
end

-- Makes a vacant lock one of `kind`. Returns a refusal if it is in use on other terms.
function queue.adopt(lock, kind, limit)
  local agrees = lock.kind == kind
    and (kind ~= records.SEMAPHORE or limit == lock.limit or limit == lock.declared)
  if not agrees and lock.head ~= NONE then
    queue.expire(lock)
    queue.settle(lock)
  end
  if records.vacant(lock) then
    lock.kind, lock.limit, lock.declared, lock.latest, lock.extra = kind, limit, limit, NONE, ''
  elseif lock.kind ~= kind then
    return mail.WRONG_KIND, lock.kind
  elseif not agrees then
    return mail.WRONG_LIMIT, lock.limit
  end
end

-- Nothing announces an expiry or the end of a grace, so waiters are told when to look.
local function waiting(lock)
  local look_at = lock.check_at
  if recovering then
    look_at = min(look_at, grace_until)
  elseif lock.used < lock.limit and lock.cursor ~= NONE then
    look_at = min(look_at, deadline(ticket_by_id(lock, lock.cursor)))
  end
  return mail.WAITING, min(max(1, look_at - now), max_lease)
end

local function busy(lock)
  local id = lock.latest ~= NONE and lock.latest or lock.head
  local holder = ticket_by_id(lock, id)
  return mail.BUSY, 0, holder.token > 0 and mail.describe(holder) or nil
end

local function observe(lock, ticket)
  if ticket.label ~= lock.latest then
    return mail.CHANGED
  end
  ticket.label = ''
  records.link(lock, ticket, NONE, lock.head)
  return waiting(lock)
end

function queue.acquire(lock, id, args)
  local ticket, kind, limit = records.request(id .. args, 1)
  local refusal, detail = queue.adopt(lock, kind, limit)
  if refusal then
    return refusal, detail
  elseif has(ticket.flags, OBSERVER) then
    return observe(lock, ticket)
  elseif ticket.weight > lock.limit then
    return mail.TOO_MANY, lock.limit
  end

  local keep_until = lock.keep_until
  if has(ticket.flags, PERIODIC) then
    if keep_until > now then
      return mail.ALREADY_RAN, keep_until - now
    end
    local period, rest = unpack_record('>I6', ticket.label)
    keep_until, ticket.label = now - now % period + period, sub(ticket.label, rest)
  end

  queue.settle(lock)
  local fits = lock.used + ticket.weight <= lock.limit
  local first = fits and lock.cursor == NONE and not recovering
  if not first and has(ticket.flags, TRY) then
    if fits and recovering then
      return mail.RECOVERING, grace_until - now
    end
    return busy(lock)
  end

  ticket.since = next_number()
  records.link(lock, ticket, lock.tail, NONE)
  if first then
    lock.keep_until = keep_until
    grant(lock, ticket)
    return mail.HELD, ticket.token
  elseif lock.cursor == NONE then
    lock.cursor = ticket.id
  end
  return waiting(lock)
end

function queue.renew(lock, id, args)
  local weight, known_token, polls = unpack_record(RENEWAL, args)
  local ticket = queue.find(lock, id)
  if not ticket then
    return mail.GONE
  elseif has(ticket.flags, REVOKED) then
    return mail.REVOKED
  end
  if not has(ticket.flags, DETACHED) then
    ticket.renewed = now
  end
  if polls == 1 and not has(ticket.flags, POLLS) then
    ticket.flags = ticket.flags + POLLS
  end

  if ticket.token > 0 then
    if weight < ticket.weight then
      lock.used, ticket.weight = lock.used - ticket.weight + weight, weight
      queue.settle(lock)
    end
    queue.track(lock, ticket)
    if known_token == 0 then
      -- A grant from before the grace may since have been followed by ones this server missed.
      if recovering then return waiting(lock) end
      if ticket.token < grace_until * 1000 then draw_token(lock, ticket) end
    end
  elseif not has(ticket.flags, OBSERVER) then
    if lock.cursor == NONE or ticket.since < ticket_by_id(lock, lock.cursor).since then
      lock.cursor = id
    end
    queue.settle(lock)
  end
  if ticket.token > 0 then
    return mail.HELD, ticket.token
  end
  return waiting(lock)
end

-- A byte of arguments says that the ticket never reached its user.
function queue.release(lock, id, args)
  local ticket = records.find(lock, id)
  if ticket then
    if args ~= '' and has(ticket.flags, PERIODIC) then lock.keep_until = 0 end
    queue.remove(lock, ticket)
    queue.settle(lock)
  end
end
