-- A holder that seems to have expired may only be on the wrong side of a step of the clock. If this
-- client cannot rule that out, the holder is *probed*: asked to renew, and given a moment to.

-- A holder that is connected renews within half a lease. One that was broken may not, and has all of
-- its lease to stop.
local function longest_silence(holder)
  return has(holder.flags, REVOKED) and holder.lease or holder.lease / 2
end

-- One that polls cannot be asked, so it gets longer.
local function time_to_answer(holder)
  if has(holder.flags, REVOKED) then return holder.lease end
  return math.floor(min(holder.lease / 2, has(holder.flags, POLLS) and 5000 or 1000))
end

-- A step back and a step forward can both fall between two of a client's calls.
local function was_just_stepped_back()
  local stepped_from = read('stepped_from')
  return stepped_from and certain_now < unpack_record('>I6', stepped_from) + 2 * max_lease
end

function probe.is_due(ticket)
  if ticket.token == 0 or has(ticket.flags, DETACHED) or has(ticket.flags, PROBED)
    or sub(ticket.id, 1, 9) == client or not mail.reaches(ticket.id, ticket.flags)
  then
    return false
  end
  return ticket.renewed < watched_since and certain_now < watched_since + longest_silence(ticket)
    or was_just_stepped_back()
end

-- Returns whether the ticket is probed instead of being removed.
function probe.begin(lock, ticket)
  if not probe.is_due(ticket) then return false end
  ticket.flags, ticket.renewed = ticket.flags + PROBED, now + time_to_answer(ticket) - ticket.lease
  mail.notify(ticket.id, lock.checksum, mail.LOOK, 0)
  return true
end

-- An earlier version renews without clearing the flag, so the deadline has to be near too.
function probe.is_under_way(holder)
  return holder.renewed + holder.lease <= now + time_to_answer(holder)
end
