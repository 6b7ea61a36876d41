-- No call may hold the server for long. So work whose size the batch does not bound, such as granting
-- to every reader, stops when a budget is spent, and is left to the backlog.

-- A unit is about four microseconds.
local BUDGET, DROP_COST, VISIT_COST = 1024, 1, 4
local budget = { left = BUDGET, spent = 0 }

-- Returns false if the work has to be left for later.
function budget.spend(units)
  if budget.left <= 0 then return false end
  budget.left, budget.spent = budget.left - units, budget.spent + units
  return true
end

-- Makes room for work that the batch does bound, such as one hand-off for each release.
function budget.allow(units)
  if budget.left < units then budget.left = units end
end
