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

local losses
-- Returns how often confirmed writes may have been lost, and when that was last noticed.
local function read_losses()
  losses = losses or read('losses') or pack(LOSSES, 0, 0)
  return unpack_record(LOSSES, losses)
end
