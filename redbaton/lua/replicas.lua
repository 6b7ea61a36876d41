-- Which replicas must have a write before it is safe from a failover.
--
-- A replica that has just been promoted is no longer connected, so those that are connected are not
-- enough. The bucket remembers how many there were, and waits a while for any that go missing. A
-- successor expects as many, since the old primary could be brought back in their place.

local ROSTER, LONGEST_LAG = '>B I6 I4', 5

-- How often a replica has attached. A backup attaches too, but with SYNC.
local function count_syncs()
  local function number(section, pattern)
    local info = pcall_redis('INFO', section)
    local first, second = string.match(type(info) == 'string' and info or '', pattern)
    return (first or 0) + (second or 0)
  end
  local syncs = number('stats', 'sync_full:(%d+)%s+sync_partial_ok:(%d+)')
  return syncs > 0 and max(0, syncs - number('commandstats', 'cmdstat_sync:calls=(%d+)')) or 0
end

local function update_roster()
  local stored, offsets = read('replicas'), {}
  if not (stored or find(replication, 'repl_backlog_active:1', 1, true)) then
    return 0, offsets
  end
  for offset, lag in string.gmatch(replication, 'state=online,offset=(%d+),lag=(%-?%d+)') do
    if tonumber(lag) < LONGEST_LAG then offsets[#offsets + 1] = tonumber(offset) end
  end

  local syncs = count_syncs()
  local expected, short_since, known_syncs = 0, 0, 0
  if stored then
    expected, short_since, known_syncs = unpack_record(ROSTER, stored)
  end
  if known_syncs ~= syncs and find(replication, 'repl_backlog_active:1', 1, true) then
    -- A replica has attached since the last look, and may have left again.
    expected, short_since = max(1, expected), 0
  end
  if #offsets >= expected or short_since > 0 and short_since + REPLICA_PATIENCE <= certain_now then
    expected, short_since = min(255, #offsets), 0
  elseif short_since == 0 or short_since > now then
    short_since = now
  end

  local roster = pack(ROSTER, expected, short_since, syncs)
  if roster ~= stored then changed.replicas = roster end
  return expected, offsets
end

local expected, offsets

-- Returns how many replicas are expected, and the offsets of those present.
function replicas.count()
  if not expected then expected, offsets = update_roster() end
  return expected, offsets
end

-- Whether every replica that could be promoted has the stream up to `offset`.
function replicas.have(offset)
  if has(options, NO_INFO) then return true end
  replicas.count()
  for _, acknowledged in ipairs(offsets) do
    if acknowledged < offset then return false end
  end
  return #offsets >= max(expected, promotable_replicas)
end

function replicas.offset()
  return tonumber(string.match(replication, 'master_repl_offset:(%d+)')) or 0
end
