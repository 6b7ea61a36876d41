-- Takes free locks and releases lone holders, which is all that most batches do. Making a string
-- is the dearest thing that Lua does here, so the locks of a run share one record.
--
-- A *run* is operations with the same verb, id and arguments on consecutive slots.

-- A renewal is 1.
local RELEASE, ACQUIRE, CALL = 2, 3, 4

-- The verb, slot, id and arguments of each other operation, and the slots that have one.
local postponed, postponed_length, behind = {}, 0, {}

do
  local operations, granted = ARGV[1], nil
  local at = checksums_at + 2 * (last_slot - FIRST_SLOT + 1)
  while at <= #operations do
    local verb, id, first, count, length, args_at = unpack_record('>B c15 B I2 I2', operations, at)
    at = args_at + length
    local args = sub(operations, args_at, at - 1)
    -- The run turns one record into another, where false is a free lock and nil matches none.
    local record_before, record_after = nil, false
    -- The flags come second. Periods and observers need the queue even on a free lock.
    if verb == ACQUIRE and not recovering and byte(args, 2) % POLLS <= TRY then
      granted = granted or pack(STAMP, now, first_token)
      record_before, record_after = false, id .. args .. granted
    end

    for slot = FIRST_SLOT + first, FIRST_SLOT + first + count - 1 do
      local record = locks[slot]
      if record ~= record_before and verb == RELEASE and record and #record == ENTRY_LENGTH
        and length == 0 and sub(record, 1, 15) == id
      then
        record_before = record
      end
      if record == record_before and not behind[slot] then
        locks[slot] = record_after
        if record_after then quiet_grants = quiet_grants + 1 end
      else
        local n = postponed_length
        postponed[n + 1], postponed[n + 2], postponed[n + 3], postponed[n + 4] = verb, slot, id, args
        postponed_length, behind[slot] = n + 4, true
      end
    end
  end
end
