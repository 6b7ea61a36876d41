-- Locks and tickets as tables: how they are stored, and the list that links them.
--
-- A renewal that lies in the future came before a step back of the clock, and is read as now.

local records = {
  -- Kinds of lock.
  LOCK = 1, SEMAPHORE = 2, ELECTION = 3, LATCH = 4,
  NONE = string.rep('\0', 15),
  NEVER = 2 ^ 48 - 1,
}
local NONE, NEVER = records.NONE, records.NEVER

local REQUEST = '>c15 B B I4 I4 I4 I2'
local QUEUE = '>B c2 B I4 I4 I4 I4 I4 c15 c15 c15 c15 c15 I6 I6 I6'
local TICKET = '>B I4 I4 I6 I7 I7 c15 c15'

local slots = {}
for slot = FIRST_SLOT, last_slot do slots[ARGV[slot]] = slot end

-- Returns a field as the batch has left it. `scanned` spares a read.
function records.current(field, scanned)
  local slot = slots[field]
  if slot then return locks[slot] end
  if changed[field] ~= nil then return changed[field] end
  return scanned or read(field)
end

function records.put(field, record)
  local slot = slots[field]
  if slot then locks[slot] = record else changed[field] = record end
end

-- Reads the request at `at`. Returns its ticket, kind and limit, and where it ends.
function records.request(bytes, at)
  local id, kind, flags, limit, weight, lease, label_length, label_at =
    unpack_record(REQUEST, bytes, at)
  local following = label_at + label_length
  local ticket = {
    id = id, flags = flags, weight = weight, lease = lease, renewed = now, token = 0, since = 0,
    before = NONE, after = NONE, label = sub(bytes, label_at, following - 1), stored = false,
  }
  return ticket, kind, limit, following
end

-- Reads the entry of a line at `at`. Returns its ticket, kind and limit, and where it ends.
function records.entry(line, at)
  local ticket, kind, limit, stamp_at = records.request(line, at)
  ticket.renewed, ticket.since, at = unpack_record(STAMP, line, stamp_at)
  ticket.renewed = min(ticket.renewed, now)
  return ticket, kind, limit, at
end

local function decode_line(lock, record)
  local at, last, tickets = 1, nil, lock.tickets
  while at <= #record do
    local ticket
    ticket, lock.kind, lock.limit, at = records.entry(record, at)
    if last then last.after, ticket.before = ticket.id, last.id end
    tickets[ticket.id], last, lock.size = ticket, ticket, lock.size + 1
  end
  local holder = tickets[sub(record, 1, 15)]
  holder.token = holder.since
  lock.declared, lock.used, lock.holders = lock.limit, holder.weight, 1
  lock.head, lock.tail, lock.cursor, lock.latest = holder.id, last.id, holder.after, holder.id
  lock.check_at, lock.drew = holder.renewed + holder.lease, holder.token >= first_token
end

-- Returns the lock in `field`, whose value is `record`. A lock nobody uses has no kind.
-- A queue stores its checksum, but a line can be opened only by an operation that brings it.
function records.lock(field, record, checksum)
  local lock = {
    kind = false, limit = 0, declared = 0, used = 0, holders = 0, size = 0,
    head = NONE, tail = NONE, cursor = NONE, scan = NONE, latest = NONE,
    check_at = NEVER, soonest = NEVER, keep_until = 0, extra = '',
    field = field, stored = record, drew = false, inline = true, checksum = checksum, tickets = {},
  }
  if record and byte(record) == QUEUE_TAG then
    local _, rest
    _, lock.checksum, lock.kind, lock.limit, lock.declared, lock.used, lock.holders, lock.size,
      lock.head, lock.tail, lock.cursor, lock.scan, lock.latest, lock.check_at, lock.soonest,
      lock.keep_until, rest = unpack_record(QUEUE, record)
    lock.extra, lock.inline = sub(record, rest), false
  elseif record then
    decode_line(lock, record)
  end
  opened[field] = lock
  return lock
end

-- Returns a ticket only to be read, which spares saving it.
function records.peek(lock, id)
  local ticket = lock.tickets[id]
  local record = ticket == nil and read(id .. lock.checksum)
  if record then
    local flags, weight, lease, renewed, token, since, before, after, rest = unpack_record(TICKET, record)
    return {
      id = id, flags = flags, weight = weight, lease = lease, renewed = min(renewed, now), token = token,
      since = since, before = before, after = after, label = sub(record, rest), stored = record,
    }
  end
  return ticket
end

local function ticket_by_id(lock, id)
  local ticket = lock.tickets[id]
  if ticket == nil then
    ticket = records.peek(lock, id)
    lock.tickets[id] = ticket
  end
  return ticket
end

-- Looks for a ticket that may be gone.
function records.find(lock, id)
  if lock.inline then
    return lock.tickets[id]
  end
  return ticket_by_id(lock, id)
end

local function join(lock, before, after)
  if before == NONE then lock.head = after else ticket_by_id(lock, before).after = after end
  if after == NONE then lock.tail = before else ticket_by_id(lock, after).before = before end
end

function records.link(lock, ticket, before, after)
  lock.tickets[ticket.id], lock.size = ticket, lock.size + 1
  join(lock, before, ticket.id)
  join(lock, ticket.id, after)
end

function records.unlink(lock, ticket)
  local id = ticket.id
  join(lock, ticket.before, ticket.after)
  if lock.cursor == id then lock.cursor = ticket.after end
  if lock.scan == id then lock.scan = ticket.after end
  lock.tickets[id], lock.size = false, lock.size - 1
  if ticket.stored then changed[id .. lock.checksum] = false end
end

function records.vacant(lock)
  return lock.head == NONE and lock.keep_until <= now
end

-- Returns nothing unless the lock can be a line. One that has outgrown it must shrink by half.
local function encode_line(lock)
  if lock.holders ~= 1 or lock.size > (lock.inline and 8 or 4) or lock.keep_until > now then return end
  local holder = ticket_by_id(lock, lock.head)
  if holder.token == 0 or lock.cursor ~= holder.after then return end
  local entries, id = {}, lock.head
  while id ~= NONE do
    local ticket = ticket_by_id(lock, id)
    if lock.size > 1 and ticket.weight ~= lock.limit then return end
    entries[#entries + 1] =
      pack(REQUEST, id, lock.kind, ticket.flags, lock.limit, ticket.weight, ticket.lease, #ticket.label)
      .. ticket.label .. pack(STAMP, ticket.renewed, ticket == holder and ticket.token or ticket.since)
    id = ticket.after
  end
  while lock.head ~= NONE do records.unlink(lock, ticket_by_id(lock, lock.head)) end
  return table.concat(entries)
end

local function encode_lock(lock)
  if records.vacant(lock) then
    return false
  end
  return encode_line(lock) or pack(QUEUE, QUEUE_TAG, lock.checksum, lock.kind, lock.limit,
    lock.declared, lock.used, lock.holders, lock.size, lock.head, lock.tail, lock.cursor, lock.scan,
    lock.latest, lock.check_at, lock.soonest, lock.keep_until) .. lock.extra
end

local function save_tickets(lock)
  for id, ticket in pairs(lock.tickets) do
    if ticket then
      local record = pack(TICKET, ticket.flags, ticket.weight, ticket.lease, ticket.renewed,
        ticket.token, ticket.since, ticket.before, ticket.after) .. ticket.label
      if record ~= ticket.stored then changed[id .. lock.checksum] = record end
    end
  end
end

-- Comparing encodings spares the queue from tracking what it touched.
function records.save()
  for field, lock in pairs(opened) do
    local record = encode_lock(lock)
    if record ~= lock.stored then records.put(field, record) end
    if record and lock.unfinished then use_backlog().push(field, lock.checksum) end
    save_tickets(lock)
  end
end
