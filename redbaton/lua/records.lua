-- Locks and tickets as tables: how they are stored, and the list that links them.

local records = {
  -- Kinds of lock.
  LOCK = 1, SEMAPHORE = 2, ELECTION = 3, LATCH = 4,
  -- Flags of a ticket.
  TRY = 1, PERIODIC = 2, OBSERVER = 4, POLLS = 8, DETACHED = 16, REVOKED = 32,
  NONE = string.rep('\0', 15),
  NEVER = 2 ^ 48 - 1,
}
local NONE, NEVER = records.NONE, records.NEVER

local REQUEST = '>c15 B B I4 I4 I4'
local GRANT, GRANT_LENGTH = '>I6 I7', 13
local QUEUE = '>c1 B I4 I4 I4 I4 I4 c15 c15 c15 c15 c15 I6 I6 I6'
local TICKET = '>B I4 I4 I6 I7 I7 c15 c15'

local tickets = {}

-- Reads the body of an acquire. What follows the fixed part is left in `label`.
function records.request(body)
  local id, kind, flags, limit, weight, lease, rest = unpack_record(REQUEST, body)
  local ticket = {
    id = id, flags = flags, weight = weight, lease = lease, renewed = now, token = 0, since = 0,
    before = NONE, after = NONE, label = sub(body, rest), stored = false,
  }
  return ticket, kind, limit
end

-- Returns the lock in `field`, whose value is `record`. A lock nobody uses has no kind.
function records.lock(field, record)
  local lock = {
    kind = false, limit = 0, declared = 0, used = 0, holders = 0, size = 0,
    head = NONE, tail = NONE, cursor = NONE, scan = NONE, latest = NONE,
    check_at = NEVER, soonest = NEVER, keep_until = 0, extra = '',
    stored = record, drew = false, alone = true,
  }
  if record and sub(record, 1, 1) == 'Q' then
    local _, rest
    _, lock.kind, lock.limit, lock.declared, lock.used, lock.holders, lock.size, lock.head,
      lock.tail, lock.cursor, lock.scan, lock.latest, lock.check_at, lock.soonest, lock.keep_until,
      rest = unpack_record(QUEUE, record)
    lock.extra, lock.alone = sub(record, rest), false
  elseif record then
    -- A sole holder is stored as its request followed by its grant.
    local ticket, kind, limit = records.request(sub(record, 1, -GRANT_LENGTH - 1))
    ticket.renewed, ticket.token = unpack_record(GRANT, record, #record - GRANT_LENGTH + 1)
    ticket.since = ticket.token
    tickets[ticket.id] = ticket
    lock.kind, lock.limit, lock.declared, lock.used = kind, limit, limit, ticket.weight
    lock.head, lock.tail, lock.latest = ticket.id, ticket.id, ticket.id
    lock.holders, lock.size = 1, 1
    lock.check_at, lock.drew = ticket.renewed + ticket.lease, ticket.token >= first_token
  end
  opened[field] = lock
  return lock
end

local function ticket_by_id(id)
  local ticket = tickets[id]
  if ticket == nil then
    local record = read(id)
    if record then
      local flags, weight, lease, renewed, token, since, before, after, rest =
        unpack_record(TICKET, record)
      ticket = {
        id = id, flags = flags, weight = weight, lease = lease, renewed = renewed, token = token,
        since = since, before = before, after = after, label = sub(record, rest), stored = record,
      }
      tickets[id] = ticket
    end
  end
  return ticket
end
records.ticket = ticket_by_id

-- Looks for a ticket that may be gone.
function records.find(lock, id)
  if lock.alone then
    return tickets[id]
  end
  return ticket_by_id(id)
end

local function join(lock, before, after)
  if before == NONE then lock.head = after else ticket_by_id(before).after = after end
  if after == NONE then lock.tail = before else ticket_by_id(after).before = before end
end

function records.link(lock, ticket, before, after)
  tickets[ticket.id], lock.size = ticket, lock.size + 1
  join(lock, before, ticket.id)
  join(lock, ticket.id, after)
end

function records.unlink(lock, ticket)
  local id = ticket.id
  join(lock, ticket.before, ticket.after)
  if lock.cursor == id then lock.cursor = ticket.after end
  if lock.scan == id then lock.scan = ticket.after end
  tickets[id], lock.size = false, lock.size - 1
  if ticket.stored then changed[id] = false end
end

function records.vacant(lock)
  return lock.head == NONE and lock.keep_until <= now
end

local function encode_lock(lock)
  if records.vacant(lock) then
    return false
  end
  if lock.head == lock.tail and lock.used > 0 and lock.keep_until <= now then
    local sole = ticket_by_id(lock.head)
    records.unlink(lock, sole)
    return pack(REQUEST, sole.id, lock.kind, sole.flags, lock.limit, sole.weight, sole.lease)
      .. sole.label .. pack(GRANT, sole.renewed, sole.token)
  end
  return pack(QUEUE, 'Q', lock.kind, lock.limit, lock.declared, lock.used, lock.holders, lock.size,
    lock.head, lock.tail, lock.cursor, lock.scan, lock.latest, lock.check_at, lock.soonest,
    lock.keep_until) .. lock.extra
end

-- Comparing encodings spares the queue from tracking what it touched.
function records.save()
  for field, lock in pairs(opened) do
    local record = encode_lock(lock)
    if record ~= lock.stored then changed[field] = record end
  end
  for id, ticket in pairs(tickets) do
    if ticket then
      local record = pack(TICKET, ticket.flags, ticket.weight, ticket.lease, ticket.renewed,
        ticket.token, ticket.since, ticket.before, ticket.after) .. ticket.label
      if record ~= ticket.stored then changed[id] = record end
    end
  end
end
