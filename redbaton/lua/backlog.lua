-- A stack of the locks whose work did not fit in a call's budget. The sweep works it off.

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
