-- The commonest operations, done on a lock's stored bytes without building the queue.
--
-- A *line* is a lock stored in one field: its only holder, then a few waiters that each want all
-- of it. An entry is the ticket's request, its last renewal, and its token or place.
--
-- Each function returns the new line, or nothing to leave the operation to the queue.

local line = {}
local LONGEST_LINE = 8 * ENTRY_LENGTH

-- Returns the deadline, flags, weight and number of the entry at `at`, where it ends, and the
-- lock's kind and limit.
local function entry(record, at)
  local kind, flags, limit, weight, lease, label_length, renewed, number, following =
    unpack_record('>B B I4 I4 I4 I2 I6 I7', record, at + 15)
  if label_length > 0 then
    renewed, number, following = unpack_record(STAMP, record, following + label_length - 13)
  end
  return renewed + lease, flags, weight, number, following, kind, limit
end

-- A holder that has expired needs the queue, and so does one from before a step back of the clock.
local function is_current(deadline)
  return now < deadline and deadline <= now + max_lease
end

local function tell_to_wait(id, checksum, holder_deadline)
  mail.reply(mail.entry(id, checksum, mail.WAITING, holder_deadline - now))
end

function line.acquire(record, id, args, checksum)
  local due, _, held, _, _, held_kind, held_limit = entry(record, 1)
  local kind, flags, limit, weight = unpack_record('>B B I4 I4', args)
  local same_terms = kind == held_kind and limit == held_limit and weight == held
  if same_terms and weight == limit and flags % POLLS == 0 and is_current(due) and #record < LONGEST_LINE then
    counter = counter + 1
    tell_to_wait(id, checksum, due)
    return record .. id .. args .. pack(STAMP, now, counter)
  end
end

function line.release(record, id, _, checksum)
  if sub(record, 1, 15) ~= id then return end
  local _, _, _, token, second = entry(record, 1)
  if second > #record or token >= first_token then return end
  local due, flags, _, _, third = entry(record, second)
  local successor = sub(record, second, second + 14)
  -- The queue warns other waiters of a successor whose lease is short.
  local lasts = due > (third > #record and now or now + max_lease / 3)
  if lasts and mail.reaches(successor, flags) then
    mail.notify(successor, checksum, mail.HELD, first_token)
    return sub(record, second, third - 8) .. pack('>I7', first_token) .. sub(record, third)
  end
end

function line.renew(record, id, args, checksum)
  local known_weight, known_token, polls = unpack_record(RENEWAL, args)
  local holder_deadline, flags, weight, number, following = entry(record, 1)
  local at, _ = 1, nil
  while sub(record, at, at + 14) ~= id do
    if following > #record then return end
    at = following
    _, flags, weight, _, following = entry(record, at)
  end
  local as_known = weight == known_weight and known_token == (at == 1 and number or 0)
  if as_known and is_current(holder_deadline) and flags < DETACHED and flags >= polls * POLLS then
    if at > 1 then tell_to_wait(id, checksum, holder_deadline) else quiet_renewals = quiet_renewals + 1 end
    return sub(record, 1, following - 14) .. pack('>I6', now) .. sub(record, following - 7)
  end
end

return line
