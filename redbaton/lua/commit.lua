-- Writes all that has changed, and only then tells anyone.

-- A script that starts by deleting may write on a full server, so there is always a deletion.
local deleted, deletions, writes = { '' }, 1, 4
local written = {
  'clock', pack(CLOCK, counter, epoch, grace_until, sweep_at, last_term) .. sweep_cursor,
  session_field, session,
}

-- The other fields get slots too. Nothing was fetched for those, so each counts as changed.
for field, value in pairs(changed) do
  last_slot = last_slot + 1
  ARGV[last_slot], locks[last_slot] = field, value
end
for slot = FIRST_SLOT, last_slot do
  local value = locks[slot]
  if value == fetched[slot] then
    -- Nothing to write.
  elseif value then
    written[writes + 1], written[writes + 2], writes = ARGV[slot], value, writes + 2
  else
    deleted[deletions + 1], deletions = ARGV[slot], deletions + 1
  end
end

-- `unpack` fails at 8000 values.
for first = 1, deletions, 4000 do
  call('HDEL', KEY, unpack(deleted, first, min(first + 3999, deletions)))
end
for first = 1, writes, 4000 do
  call('HSET', KEY, unpack(written, first, min(first + 3999, writes)))
end

-- A push is the header and its notices. A reply starts by saying which batch it answers.
local header = pack('>I7 I6 I7 B I4 B', epoch, now, first_token, block, grace_left,
  (unfinished and 1 or 0) + (forgot and 2 or 0) + (awaits_replicas and 4 or 0))
return pack('>I6 I2 I2 I7', batch_number, quiet_grants, quiet_renewals, token_time)
  .. (deliver and deliver(header) or header .. '\0\0\0\0')
