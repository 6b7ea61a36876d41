-- The bucket's hash, read in one go. Nothing is written before `commit.lua`, so a batch that
-- fails changes nothing.
--
-- ARGV: the batch, the layout, the inbox prefix, the client's identity, the end of the stamp, then
-- the field of each lock that is named, whose index there is its *slot*. The batch is a header, each
-- lock's checksum, and the operations. A ticket's id is unique only together with its lock's checksum.

local call, pcall_redis = redis.call, redis.pcall
local pack, unpack_record = struct.pack, struct.unpack
local sub, byte, find, min, max = string.sub, string.byte, string.find, math.min, math.max

local KEY, ARGV = KEYS[1], ARGV
local FIRST_SLOT, last_slot = 6, #ARGV

-- `wire/request.rs` writes the header, and `wire/history.rs` explains all from `earliest_time` on.
local client, batch_number, batch_expires, max_lease, grace, options, term, promotable_replicas,
  client_time, earliest_time, watched_since, least_token_time, last_token, known_epoch,
  known_grace_left, checksums_at = unpack_record('>c9 I6 I6 I4 I4 I2 I4 B I7 I6 I6 I7 I7 I7 I4', ARGV[1])

local function has(flags, flag)
  return flags % (flag + flag) >= flag
end

local INIT, SHARDED, NO_INFO, NO_TIME, REDIRECTED = 1, 2, 4, 8, 16
local CLUSTER, UNCONFIRMED, LOCKS, FORCE, UNUSED = 32, 64, 128, 256, 512

-- Flags of a ticket.
local TRY, PERIODIC, OBSERVER, POLLS, DETACHED, REVOKED, PROBED = 1, 2, 4, 8, 16, 32, 64
local RENEWAL, STAMP, ENTRY_LENGTH, QUEUE_TAG = '>I4 I7 B', '>I6 I7', 44, 81
-- How often confirmed writes may have been lost, and when that was last noticed.
local LOSSES = '>I4 I6'

-- Milliseconds between sweeps, and between them while there is much to do.
local SWEEP_REST, SWEEP_PACE = 250, 5
local SWEEP_PAGE = 128
-- How long a replica that has gone missing is waited for.
local REPLICA_PATIENCE = 60000

-- The five fields asked for first line the result up with ARGV.
local session_field = 'S' .. client
local fetched = call('HMGET', KEY, 'layout', 'stamp', 'clock', session_field, 'access',
  unpack(ARGV, FIRST_SLOT))

-- By slot, each lock's record as it now stands, or false.
local locks = { unpack(fetched) }

-- Any other field to its new value, or to false for a deletion.
local changed = {}

-- The grants and renewals that the reply counts instead of naming.
local quiet_grants, quiet_renewals = 0, 0
-- The reply asks the client to call again soon, or to prompt the replicas.
local unfinished, awaits_replicas = false, false
