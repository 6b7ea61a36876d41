-- Removes, a page at a time, what dead clients left behind on names that nobody asks for.

local PAGE, REST = '128', 250

-- A dead holder stays while a waiter lives, since that waiter is about to look and be granted.
local function without_the_dead(line)
  local kept, at, alive = '', 1, false
  while at <= #line do
    local ticket, _, _, following = records.entry(line, at)
    local lives = ticket.renewed + ticket.lease > now
    if lives or at == 1 then kept = kept .. sub(line, at, following - 1) end
    at, alive = following, alive or lives
  end
  return alive and kept
end

local page = call('HSCAN', KEY, sweep_cursor, 'COUNT', PAGE)
local entries, removed = page[2], 0
for i = 1, #entries, 2 do
  local field, record = entries[i], entries[i + 1]
  local sort = sub(field, 1, 1)
  local untouched = changed[field] == nil and records.current(field, record) == record
  if untouched and not opened[field] and field ~= session_field then
    if sort == 'L' and byte(record) ~= QUEUE_TAG then
      local kept = without_the_dead(record)
      if kept ~= record then
        records.put(field, kept)
        removed = removed + 1
      end
    elseif sort == 'L' then
      local lock = records.lock(field, record)
      removed = removed + queue.expire(lock) + (records.vacant(lock) and 1 or 0)
      queue.settle(lock)
    elseif find('SRP', sort, 1, true) and unpack_record('>I6', record) <= now then
      -- Sessions, receipts and participants all start with their expiry.
      changed[field], removed = false, removed + 1
    end
  end
end

-- Where much was found there is likely more.
sweep_cursor, sweep_at = page[1], removed * 20 > #entries and now or now + REST
