-- Calls that only look.

local inspect = {}
local NONE = records.NONE

-- Describes a lock, its latest holder, and the first `most` tickets of its list.
local function summarize(lock, most)
  local parts, count = { '' }, 0
  local function add(ticket)
    count = count + 1
    parts[count + 1] = mail.describe(ticket)
  end
  if lock.used > 0 and lock.latest ~= NONE then add(records.ticket(lock.latest)) end
  local id = lock.head
  while id ~= NONE and most > 0 do
    local ticket = records.ticket(id)
    if id ~= lock.latest and ticket.renewed + ticket.lease > now then add(ticket) end
    id, most = ticket.after, most - 1
  end
  parts[1] = pack('>B I4 I4 I4 I4 I6 c15 I2 B', lock.kind, lock.limit, lock.used, lock.holders,
    lock.size - lock.holders, max(0, lock.keep_until - now), lock.latest, count, #lock.extra)
    .. lock.extra
  return table.concat(parts)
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
    local field, record = entries[i], changed[entries[i]]
    if sub(field, 1, 1) == 'L' then
      if record == nil then record = entries[i + 1] end
      local lock = queue.open(field, record)
      if not records.vacant(lock) then
        parts[#parts + 1] = pack('>I2', #field - 1) .. sub(field, 2) .. summarize(lock, 1)
      end
    end
  end
  return mail.ANSWER, now, table.concat(parts)
end
