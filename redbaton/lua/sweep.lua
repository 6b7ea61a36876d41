-- Works off the backlog, and removes, a page at a time, what dead clients left behind on names that
-- nobody asks for.

-- Counts work that has been done, and returns whether to begin any more.
local function goes_on_after(units)
  budget.left, budget.spent = budget.left - units, budget.spent + units
  return budget.spent < BUDGET
end

-- A dead holder stays while a waiter lives, since that waiter is about to look and be granted.
local function without_the_dead(line)
  local kept, at, alive = '', 1, false
  while at <= #line do
    local ticket, _, _, following = records.entry(line, at)
    ticket.token = at == 1 and ticket.since or 0
    local lives = ticket.renewed + ticket.lease > certain_now or use_probe().is_due(ticket)
    if lives or at == 1 then kept = kept .. sub(line, at, following - 1) end
    at, alive = following, alive or lives
  end
  return alive and kept
end

-- Returns how much was removed, or is waiting to be.
local function sweep_field(field, record)
  local sort = sub(field, 1, 1)
  if sort == 'L' and byte(record) ~= QUEUE_TAG then
    local kept = without_the_dead(record)
    if kept == record then
      -- A holder that polls always seems to be listening, so it has to be probed or it would stay.
      -- Alone it stays a line, which needs no checksum. Its waiters would bring the real one.
      local holder, _, _, following = records.entry(record, 1)
      if following > #record and has(holder.flags, POLLS) and holder.renewed + holder.lease <= certain_now then
        queue.open(field, record, '\0\0')
      end
      return 0
    end
    records.put(field, kept)
  elseif sort == 'L' then
    budget.spend(VISIT_COST)
    local lock = queue.open(field, record)
    local removed = queue.expire(lock)
    queue.settle(lock)
    return removed + (records.vacant(lock) and 1 or 0)
  elseif sort == 'T' then
    -- Only its lock can remove a ticket, so a dead one hurries the search for that.
    local _, _, lease, renewed = unpack_record('>B I4 I4 I6', record)
    return renewed + lease + grace <= certain_now and 1 or 0
  elseif not find('SRP', sort, 1, true) then
    return 0
  elseif unpack_record('>I6', record) <= certain_now or sort == 'P' and use_rounds().is_obsolete(field, record) then
    -- Sessions, receipts and arrivals all start with their expiry.
    changed[field] = false
  else
    return 0
  end
  return 1
end

-- Returns whether it found so much that there is likely more.
local function sweep_page()
  local page = call('HSCAN', KEY, sweep_cursor, 'COUNT', SWEEP_PAGE)
  local entries, removed = page[2], 0
  for i = 1, #entries, 2 do
    local field, record = entries[i], records.current(entries[i], entries[i + 1])
    if record and not opened[field] and field ~= session_field then
      removed = removed + sweep_field(field, record)
    end
  end
  sweep_cursor = page[1]
  return removed > 1
end

use_replicas().count()

local has_more = false
while not has_more do
  local field, checksum = use_backlog().pop()
  if not field then break end
  local lock = queue.open(field, records.current(field), checksum)
  queue.settle(lock)
  has_more = lock.unfinished or not goes_on_after(8)
end

if not has_more then
  repeat
    has_more = sweep_page()
  until not has_more or sweep_cursor == '0' or not goes_on_after(SWEEP_PAGE / 2)
end

unfinished = unfinished or has_more
sweep_at = now + (has_more and SWEEP_PACE or SWEEP_REST)
