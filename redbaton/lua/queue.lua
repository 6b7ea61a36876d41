-- The weighted first-come, first-served queue of leased tickets behind every primitive.
--
-- A lock's list holds its observers, then its other tickets in order of arrival. All tickets
-- before `cursor` hold the lock or were passed over. No holder expires before `check_at`, which is
-- 0 while a pass over the list has to be finished.

local queue = {}

-- What each piece of work takes from the batch's budget.
local DROP_COST, VISIT_COST = 1, 4

local function deadline(ticket)
  return ticket.renewed + ticket.lease
end

local function next_number()
  counter = counter + 1
  return counter
end

local function afford(lock, cost)
  if backlog.spend(cost) then return true end
  lock.unfinished = true
end

-- An observer's label is the `latest` that it saw.
local function is_outdated(lock, ticket)
  return has(ticket.flags, OBSERVER) and ticket.label ~= lock.latest
end

local function news_for(lock, observer)
  return mail.CHANGED, lock.kind == records.LATCH and rounds.is_done(observer.label) and 1 or 0
end

local function dismiss(lock, observer)
  records.unlink(lock, observer)
  return news_for(lock, observer)
end

-- Records what observers compare against, and sends them away to look at it.
function queue.announce(lock, latest)
  lock.latest = latest
  while lock.kind >= records.ELECTION and lock.head ~= NONE do
    local head = ticket_by_id(lock, lock.head)
    if not has(head.flags, OBSERVER) then break end
    if not afford(lock, VISIT_COST) then
      -- A pass takes over. Observers that come back join at the head, behind it.
      lock.scan, lock.soonest, lock.check_at = lock.head, NEVER, 0
      break
    end
    mail.notify(head.id, lock.checksum, dismiss(lock, head))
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

-- A holder that is connected renews within half a lease. One that was broken may not, and has all of
-- its lease to stop.
local function longest_silence(holder)
  return has(holder.flags, REVOKED) and holder.lease or holder.lease / 2
end

-- A step back and a step forward can both fall between two of a client's calls.
local function was_just_stepped_back()
  local stepped_from = read('stepped_from')
  return stepped_from and certain_now < unpack_record('>I6', stepped_from) + 2 * max_lease
end

-- Whether a step of the clock that this client did not see could be all that is wrong with a holder.
function queue.may_be_alive(holder)
  if holder.token == 0 or has(holder.flags, DETACHED) or has(holder.flags, PROBED)
    or sub(holder.id, 1, 9) == client or not mail.reaches(holder.id, holder.flags)
  then
    return false
  end
  return holder.renewed < watched_since and certain_now < watched_since + longest_silence(holder)
    or was_just_stepped_back()
end

-- How long such a holder has to show that it is alive. One that polls cannot be asked to.
local function probe_time(holder)
  if has(holder.flags, REVOKED) then return holder.lease end
  return math.floor(min(holder.lease / 2, has(holder.flags, POLLS) and 5000 or 1000))
end

local function is_being_probed(holder)
  return has(holder.flags, PROBED) and deadline(holder) <= now + probe_time(holder)
end

local function has_expired(lock, ticket)
  if deadline(ticket) > certain_now then
    return false
  elseif queue.may_be_alive(ticket) then
    ticket.flags, ticket.renewed = ticket.flags + PROBED, now + probe_time(ticket) - ticket.lease
    mail.notify(ticket.id, lock.checksum, mail.LOOK, 0)
    return false
  end
  return true
end

-- Takes a step of a pass over the list, which removes expired tickets and outdated observers.
function queue.expire(lock)
  if lock.scan == NONE then
    lock.scan, lock.soonest = lock.head, NEVER
  end
  local removed, cost = 0, DROP_COST
  while lock.scan ~= NONE and backlog.spend(cost) do
    local ticket = ticket_by_id(lock, lock.scan)
    lock.scan, cost = ticket.after, VISIT_COST
    if has_expired(lock, ticket) then
      -- The pass must not be ended by the last holder's going, since dead waiters may follow.
      lock.check_at, removed, cost = 0, removed + 1, DROP_COST
      queue.remove(lock, ticket)
    elseif is_outdated(lock, ticket) then
      mail.notify(ticket.id, lock.checksum, dismiss(lock, ticket))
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
    if is_blocked and not (is_dead or is_passed) or not afford(lock, is_dead and DROP_COST or VISIT_COST) then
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

-- Only a detached hold lasts longer than `max_lease`, unless the clock has been stepped back.
local function predates_step_back(lock)
  return lock.check_at > now + max_lease and lock.used > 0
    and not has(ticket_by_id(lock, lock.latest ~= NONE and lock.latest or lock.head).flags, DETACHED)
end

-- Ends the round of a latch, whose waiters then look again.
function queue.remove_latch(lock)
  if lock.latest ~= NONE then rounds.forget(lock.latest) end
  lock.extra, lock.keep_until = '', 0
  queue.announce(lock, NONE)
end

-- A latch that comes back from an older copy of the data may be an earlier round, whose arrivals
-- would open this one. `declared` is 1 more than the losses before its creation, or 0 if unknown.
local function check_latch(lock)
  local current = read_losses() + 1
  if lock.declared == 0 and (current == 1 or lock.latest ~= NONE) then lock.declared = current end
  if lock.declared ~= current then queue.remove_latch(lock) end
end

function queue.open(field, record, checksum)
  local lock = opened[field]
  if not lock then
    lock = records.lock(field, record, checksum)
    backlog.allow(lock.inline and VISIT_COST * (lock.size + 1) or VISIT_COST)
    if lock.extra ~= '' then check_latch(lock) end
    if lock.check_at <= certain_now or predates_step_back(lock) then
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
  if ticket and ticket.token > 0 and has_expired(lock, ticket) then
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

-- Returns when the period that is running ends.
function queue.period_end(period)
  return now - now % period + period
end

local function observe(lock, ticket)
  if ticket.label ~= lock.latest then
    return news_for(lock, ticket)
  end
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
    keep_until, ticket.label = queue.period_end(period), sub(ticket.label, rest)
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
  elseif is_outdated(lock, ticket) then
    return dismiss(lock, ticket)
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
    backlog.allow(VISIT_COST)
    queue.remove(lock, ticket)
    queue.settle(lock)
  end
end
