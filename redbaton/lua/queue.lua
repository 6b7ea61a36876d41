-- The weighted first-come, first-served queue of leased tickets behind every primitive.
--
-- A lock's list holds its observers, then its other tickets in order of arrival. All tickets
-- before `cursor` hold the lock or were passed over. No holder expires before `check_at`, which is
-- 0 while a pass over the list has to be finished.

local queue = { save = records.save }

local function deadline(ticket)
  return ticket.renewed + ticket.lease
end

local function next_number()
  counter = counter + 1
  return counter
end

local function is_being_probed(holder)
  return holder.flags >= PROBED and use_probe().is_under_way(holder)
end

-- Records what observers compare against, and sends them away to look at it.
function queue.announce(lock, latest)
  lock.latest = latest
  if lock.kind >= records.ELECTION and lock.head ~= NONE and has(ticket_by_id(lock, lock.head).flags, OBSERVER) then
    use_observers().dismiss_all(lock)
  end
end

function queue.remove(lock, ticket)
  records.unlink(lock, ticket)
  if ticket.token > 0 then
    lock.used, lock.holders = lock.used - ticket.weight, lock.holders - 1
    if lock.used == 0 and lock.check_at > 0 then lock.check_at, lock.scan = NEVER, NONE end
    if lock.latest == ticket.id then queue.announce(lock, NONE) end
  end
end

-- Call whenever a holder's deadline is set.
function queue.track(lock, holder)
  local due = deadline(holder)
  if lock.used == holder.weight and lock.check_at > 0 then
    lock.check_at, lock.scan = due, NONE
  else
    lock.check_at, lock.soonest = min(lock.check_at, due), min(lock.soonest, due)
  end
end

-- Takes a step of a pass over the list, which removes expired tickets and outdated observers.
function queue.expire(lock)
  if lock.scan == NONE then
    lock.scan, lock.soonest = lock.head, NEVER
  end
  local removed, cost = 0, DROP_COST
  while lock.scan ~= NONE and budget.spend(cost) do
    local ticket = ticket_by_id(lock, lock.scan)
    lock.scan, cost = ticket.after, VISIT_COST
    if deadline(ticket) <= certain_now and not use_probe().begin(lock, ticket) then
      -- The pass must not be ended by the last holder's going, since dead waiters may follow.
      lock.check_at, removed, cost = 0, removed + 1, DROP_COST
      queue.remove(lock, ticket)
    elseif has(ticket.flags, OBSERVER) and ticket.label ~= lock.latest then
      mail.notify(ticket.id, lock.checksum, use_observers().dismiss(lock, ticket))
    elseif ticket.token > 0 then
      lock.soonest = min(lock.soonest, deadline(ticket))
      lock.probing = lock.probing or is_being_probed(ticket)
    end
  end
  if lock.scan == NONE then
    lock.check_at = lock.used > 0 and lock.soonest or NEVER
  elseif lock.check_at <= certain_now then
    lock.unfinished = true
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
    local is_dead = ticket.token == 0 and deadline(ticket) <= certain_now
    local is_passed = not is_dead and (ticket.token > 0 or not mail.reaches(ticket.id, ticket.flags))
    local is_blocked = ticket.weight <= lock.limit and lock.used + ticket.weight > lock.limit
    if is_blocked and not (is_dead or is_passed) then
      break
    elseif not budget.spend(is_dead and DROP_COST or VISIT_COST) then
      lock.unfinished = true
      break
    elseif is_dead then
      queue.remove(lock, ticket)
    elseif is_passed then
      lock.cursor = ticket.after
    elseif ticket.weight > lock.limit then
      queue.remove(lock, ticket)
      mail.notify(ticket.id, lock.checksum, mail.TOO_MANY, lock.limit)
    else
      lock.cursor, granted = ticket.after, true
      grant(lock, ticket)
      mail.notify(ticket.id, lock.checksum, mail.HELD, ticket.token)
    end
  end
  if granted then queue.warn_next(lock) end
end

function queue.open(field, record, checksum)
  local lock = opened[field]
  if not lock then
    lock = records.lock(field, record, checksum)
    budget.allow(lock.inline and VISIT_COST * (lock.size + 1) or VISIT_COST)
    if lock.extra ~= '' then use_observers().check_latch(lock) end
    -- Only a detached hold lasts longer than `max_lease`, unless the clock has been stepped back.
    local predates_step_back = lock.check_at > now + max_lease and lock.used > 0
      and not has(ticket_by_id(lock, lock.latest ~= NONE and lock.latest or lock.head).flags, DETACHED)
    if lock.check_at <= certain_now or predates_step_back then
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
  if ticket and ticket.token > 0 and deadline(ticket) <= certain_now and not use_probe().begin(lock, ticket) then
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
  elseif not agrees and (lock.check_at == 0 or lock.probing) then
    return mail.AGAIN
  elseif lock.kind ~= kind then
    return mail.WRONG_KIND, lock.kind
  elseif not agrees then
    return mail.WRONG_LIMIT, lock.limit
  end
end

-- Nothing announces an expiry or the end of a grace, so waiters are told when to look.
local function waiting(lock)
  -- The backlog finishes long work, unless every client that knows of it dies.
  local look_at = lock.unfinished and certain_now + SWEEP_REST or lock.check_at
  if recovering then
    look_at = min(look_at, certain_now + grace_left)
  elseif lock.used < lock.limit and lock.cursor ~= NONE then
    look_at = min(look_at, deadline(ticket_by_id(lock, lock.cursor)))
  end
  return mail.WAITING, min(max(1, look_at - certain_now), max_lease)
end

-- Refuses a try, unless the dead may be all that is in its way.
local function busy(lock, weight)
  local holder = ticket_by_id(lock, lock.latest ~= NONE and lock.latest or lock.head)
  local is_alive = holder.token > 0 and deadline(holder) > certain_now and not is_being_probed(holder)
  local is_in_doubt = lock.unfinished or lock.probing or is_being_probed(holder)
  if is_in_doubt and not (is_alive and holder.weight + weight > lock.limit) then
    return mail.AGAIN
  end
  return mail.BUSY, 0, is_alive and mail.describe(holder) or nil
end

function queue.acquire(lock, id, args)
  local ticket, kind, limit = records.request(id .. args, 1)
  local refusal, detail = queue.adopt(lock, kind, limit)
  if refusal then
    return refusal, detail
  elseif has(ticket.flags, OBSERVER) then
    local code, news = use_observers().add(lock, ticket)
    if code then return code, news end
    return waiting(lock)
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
      return mail.RECOVERING, grace_left
    end
    return busy(lock, ticket.weight)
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
  elseif has(ticket.flags, OBSERVER) and ticket.label ~= lock.latest then
    return use_observers().dismiss(lock, ticket)
  end
  if not has(ticket.flags, DETACHED) then
    ticket.renewed, ticket.flags = now, ticket.flags % PROBED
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
      if grace_until > 0 and ticket.token < epoch + 10 * LONGEST_LEAD_US then draw_token(lock, ticket) end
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
    budget.allow(VISIT_COST)
    queue.remove(lock, ticket)
    queue.settle(lock)
  end
end
