-- The hash by field, for work that reaches past the batch's own locks.

-- Field to decoded lock, for those that the queue has opened. These supersede `locks`.
local opened = {}

local function read(field)
  local value = changed[field]
  if value == nil then
    return call('HGET', KEY, field)
  end
  return value
end
