-- Who has arrived at each round of a latch. A round is named by the id of the call that created it.
--
-- The field `P<round>` says that the round is counting, or was done a moment ago, for waiters
-- who hear only after the latch has been deleted. The sweep removes the arrivals of a round that is not counting.

local COUNTING, DONE, ROUND_FIELD_LENGTH = 1, 2, 16
local states = {}

local function state(round)
  if not states[round] then states[round] = byte(read('P' .. round) or '', 7) or 0 end
  return states[round]
end

local function set_state(round, new, expires)
  states[round], changed['P' .. round] = new, pack('>I6 B', expires, new)
end

-- Returns whether the participant is new.
function rounds.arrive(round, participant, expires)
  local field = 'P' .. round .. participant
  if read(field) then return false end
  set_state(round, COUNTING, expires)
  changed[field] = pack('>I6 B', expires, 0)
  return true
end

function rounds.finish(round)
  set_state(round, DONE, now + grace + max_lease)
end

function rounds.forget(round)
  states[round], changed['P' .. round] = 0, false
end

function rounds.is_done(round)
  return state(round) == DONE
end

-- An arrival that is only an expiry was stored without its round's field, and goes by that expiry.
function rounds.is_obsolete(field, record)
  return #field > ROUND_FIELD_LENGTH and #record > 6 and state(sub(field, 2, ROUND_FIELD_LENGTH)) ~= COUNTING
end
