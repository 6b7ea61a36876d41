-- The bucket's hash, read in one go. Nothing is written before `commit.lua`, so a batch that
-- fails changes nothing.
--
-- ARGV: the batch, the layout, the inbox prefix, the client's identity, then the field of each lock
-- that is named, whose index there is its *slot*. The batch is a header, each lock's checksum, and
-- the operations. A ticket's id is unique only together with its lock's checksum.

local call, pcall_redis = redis.call, redis.pcall
local pack, unpack_record = struct.pack, struct.unpack
local sub, byte, find, min, max = string.sub, string.byte, string.find, math.min, math.max

local KEY, ARGV = KEYS[1], ARGV
local FIRST_SLOT, last_slot = 5, #ARGV

local client, batch_number, batch_expires, max_lease, grace, options, term, client_time,
  checksums_at = unpack_record('>c9 I6 I6 I4 I4 B I4 I7', ARGV[1])

local function has(flags, flag)
  return flags % (flag + flag) >= flag
end

local INIT, SHARDED, NO_INFO, NO_TIME, REDIRECTED = 1, 2, 4, 8, 16

-- Flags of a ticket.
local TRY, PERIODIC, OBSERVER, POLLS, DETACHED, REVOKED = 1, 2, 4, 8, 16, 32
local RENEWAL, STAMP, ENTRY_LENGTH, QUEUE_TAG = '>I4 I7 B', '>I6 I7', 44, 81

-- The four fields asked for first line the result up with ARGV.
local session_field = 'S' .. client
local fetched = call('HMGET', KEY, 'layout', 'stamp', 'clock', session_field,
  unpack(ARGV, FIRST_SLOT))

-- By slot, each lock's record as it now stands, or false.
local locks = { unpack(fetched) }

-- Any other field to its new value, or to false for a deletion.
local changed = {}
