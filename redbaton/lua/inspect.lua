-- Calls that only look.

local inspect = {}
local NONE = records.NONE
local SUMMARY = '>B I4 I4 I4 I4 I6 c15 I2 B'

-- Describes a lock, its latest holder, and the first `most` tickets of its list.
local function summarize(lock, most)
  local parts, count = { '' }, 0
  local function add(ticket)
    count = count + 1
    parts[count + 1] = mail.describe(ticket)
  end
  if lock.used > 0 and lock.latest ~= NONE then add(records.ticket(lock, lock.latest)) end
  local id = lock.head
  while id ~= NONE and most > 0 do
    local ticket = records.ticket(lock, id)
    if id ~= lock.latest and ticket.renewed + ticket.lease > now then add(ticket) end
    id, most = ticket.after, most - 1
  end
  parts[1] = pack(SUMMARY, lock.kind, lock.limit, lock.used, lock.holders,
    lock.size - lock.holders, max(0, lock.keep_until - now), lock.latest, count, #lock.extra)
    .. lock.extra
  return table.concat(parts)
end

-- The same for a line. One whose holder has expired is left out: its waiters, if any are alive, are
-- about to look.
local function summarize_line(record)
  local holder, kind, limit, at = records.entry(record, 1)
  if holder.renewed + holder.lease <= now then return end
  local waiters = 0
  while at <= #record do
    waiters, at = waiters + 1, select(4, records.entry(record, at))
  end
  holder.token = holder.since
  return pack(SUMMARY, kind, limit, holder.weight, 1, waiters, 0, holder.id, 1, 0)
    .. mail.describe(holder)
end

function inspect.one(lock, args)
  local kind, limit, most = unpack_record('>B I4 I2', args)
  if kind > 0 then
    local refusal, detail = queue.adopt(lock, kind, limit)
    if refusal then return refusal, detail end
  end
  return mail.ANSWER, now, records.vacant(lock) and '' or summarize(lock, most)
end

-- Answers with the next cursor, then the name and summary of each lock on this page.
function inspect.page(_, cursor)
  local page = call('HSCAN', KEY, cursor, 'COUNT', '200')
  local parts, entries = { pack('>I2', #page[1]), page[1] }, page[2]
  for i = 1, #entries, 2 do
    local field, record = entries[i], records.current(entries[i], entries[i + 1])
    if sub(field, 1, 1) == 'L' then
      local summary
      if opened[field] or record and byte(record) == QUEUE_TAG then
        local lock = queue.open(field, record)
        summary = not records.vacant(lock) and summarize(lock, 1)
      elseif record then
        summary = summarize_line(record)
      end
      if summary then parts[#parts + 1] = pack('>I2', #field - 1) .. sub(field, 2) .. summary end
    end
  end
  return mail.ANSWER, now, table.concat(parts)
end
