-- Takes free locks and releases lone holders, which is all that most batches do. This is the
-- hottest loop, so it makes one string for an acquire and none for a release.
--
-- Operations come in runs that share a verb, their ids but for the last byte, and their arguments.
-- Each is then two bytes: which lock, and that last byte.

local RENEW, RELEASE, ACQUIRE, CALL = 1, 2, 3, 4

-- The verb, slot and body of each other operation, and the slots that have one.
local postponed, postponed_length, waits = {}, 0, {}

do
  local operations, at, char = ARGV[1], operations_at, string.char
  while at <= #operations do
    local verb, id_start, length, count, args_at = unpack_record('>B c14 I2 I2', operations, at)
    at = args_at + length + 2 * count
    local args = sub(operations, args_at, args_at + length - 1)
    local run = { byte(operations, args_at + length, at - 1) }
    -- The flags come second. Periods and observers need the queue even on a free lock.
    local granted = verb == ACQUIRE and not recovering and byte(args, 2) % POLLS <= TRY
      and args .. pack(STAMP, now, first_token)

    for i = 1, 2 * count, 2 do
      local slot = FIRST_SLOT + run[i]
      local record, done = locks[slot], false
      if waits[slot] then
        -- A lock's operations keep their order.
      elseif not record then
        if granted then locks[slot], done = id_start .. char(run[i + 1]) .. granted, true end
      elseif verb == RELEASE and #record == ENTRY_LENGTH and length == 0 then
        local holder_start, holder_end = unpack_record('c14 B', record)
        if holder_start == id_start and holder_end == run[i + 1] then locks[slot], done = false, true end
      end
      if not done then
        local n = postponed_length
        postponed[n + 1], postponed[n + 2] = verb, slot
        postponed[n + 3] = id_start .. char(run[i + 1]) .. args
        postponed_length, waits[slot] = n + 3, true
      end
    end
  end
end
