-- The bucket's hash, read in one go and written in one go.
--
-- Nothing is written before `commit`, so a batch that fails changes nothing.
--
-- ARGV: header, layout, inbox prefix, identity, then a lock field and a body per operation,
-- all the fields first.

local call, pcall_redis = redis.call, redis.pcall
local pack, unpack_record = struct.pack, struct.unpack
local sub, byte, find, min, max = string.sub, string.byte, string.find, math.min, math.max

local KEY, ARGV = KEYS[1], ARGV
local FIXED_ARGS = 4
local operations = (#ARGV - FIXED_ARGS) / 2

local client, batch_number, batch_expires, max_lease, grace, options, term, client_time,
  renewals, releases, acquires = unpack_record('>c9 I6 I6 I4 I4 B I4 I7 I2 I2 I2', ARGV[1])

local function has(flags, flag)
  return flags % (flag + flag) >= flag
end

local INIT, SHARDED, NO_INFO, NO_TIME, REDIRECTED = 1, 2, 4, 8, 16

-- Flags of a ticket.
local TRY, PERIODIC, OBSERVER, POLLS, DETACHED, REVOKED = 1, 2, 4, 8, 16, 32
local RENEWAL, STAMP, ENTRY_LENGTH, QUEUE_TAG = '>c15 I4 I7 B', '>I6 I7', 44, 81

-- The four fields asked for first line the result up with ARGV.
local session_field = 'S' .. client
local fetched = call('HMGET', KEY, 'layout', 'stamp', 'clock', session_field,
  unpack(ARGV, FIXED_ARGS + 1, FIXED_ARGS + operations))

-- Field to new value, or to false for a deletion.
local changed = {}

-- Field to decoded lock, for those that the queue has opened. These supersede `changed`.
local opened = {}

local function read(field)
  local value = changed[field]
  if value == nil then
    return call('HGET', KEY, field)
  end
  return value
end

local function call_in_chunks(command, args, count)
  -- `unpack` fails at 8000 values.
  for first = 1, count, 4000 do
    call(command, KEY, unpack(args, first, min(first + 3999, count)))
  end
end

local function commit()
  -- A script that starts by deleting may write on a full server, so there is always a deletion.
  local deleted, deletions, written, writes = { '' }, 1, {}, 0
  for field, value in pairs(changed) do
    if value then
      written[writes + 1], written[writes + 2] = field, value
      writes = writes + 2
    else
      deletions = deletions + 1
      deleted[deletions] = field
    end
  end
  call_in_chunks('HDEL', deleted, deletions)
  call_in_chunks('HSET', written, writes)
end
