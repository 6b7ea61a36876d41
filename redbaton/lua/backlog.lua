-- No call may hold the server for long. So work whose size the batch does not bound, such as granting
-- to every reader, stops when a budget is spent, and its lock goes on a stack that later calls work off.

local backlog = {}

-- A unit is about four microseconds.
local BUDGET = 1024
local budget, spent = BUDGET, 0

-- Returns false if the work has to be left for later.
function backlog.spend(units)
  if budget <= 0 then return false end
  budget, spent = budget - units, spent + units
  return true
end

-- Counts work that has been done, and returns whether to begin any more.
function backlog.goes_on_after(units)
  budget, spent = budget - units, spent + units
  return spent < BUDGET
end

-- Makes room for work that the batch does bound, such as one hand-off for each release.
function backlog.allow(units)
  budget = max(budget, units)
end

local function link_field(field)
  return 'W' .. sub(field, 2)
end

function backlog.push(field, checksum)
  if not read(link_field(field)) then
    changed[link_field(field)], changed.backlog = checksum .. (read('backlog') or ''), field
  end
  sweep_at, unfinished = min(sweep_at, now + SWEEP_PACE), true
end

-- Returns the field and the checksum of a lock, or nothing.
function backlog.pop()
  local field = read('backlog')
  if field then
    local link = read(link_field(field))
    changed[link_field(field)], changed.backlog = false, #link > 2 and sub(link, 3)
    return field, sub(link, 1, 2)
  end
end
