-- Begins a grace if the server may have forgotten grants. Then draws the batch's tokens.

-- The client has seen a later state of this bucket: an old copy is
-- back in use, as when an address returns to a primary that was never demoted.
if layout and (epoch < known_epoch or same_history and epoch == known_epoch and counter < last_token) then
  lost = true
end

-- A primary that Sentinels deposed and reinstated may have noticed nothing either. Only their
-- clients send a term, and the first term, 1, has no predecessor.
if term > 0 and term ~= last_term then
  -- Going away and coming back takes two terms.
  lost = lost or same_history and last_term > 0 and term ~= last_term + 1
  forgot, last_term = forgot or term > 1 or last_term > 1, term
end

-- A step back of the clock must not lengthen a grace. The sweep's time shows a step to anyone, and
-- a client that knew of the grace has been counting it down.
if sweep_at > now + SWEEP_REST and not has(options, NO_TIME) then
  changed.stepped_from = pack('>I6', sweep_at)
  grace_until, sweep_at = max(min(grace_until, 1), grace_until - (sweep_at - SWEEP_REST - now)), now
end
if epoch == known_epoch then
  grace_until = min(grace_until, now + known_grace_left)
end

-- Tokens follow the clock, which is all that survives a flush. After a step back they go on from
-- where the client or the counter has them, at half speed until the clock has caught up.
local LONGEST_TURN, LONGEST_LEAD_US = 64, 10000
local token_time = max(now_us, least_token_time, counter - 2 * LONGEST_LEAD_US)
if earliest_time > now and known_epoch > 0 then
  token_time = max(token_time, earliest_time * 1000)
end

-- A deposed primary that restarts empty has forgotten that Sentinel clients use the namespace, and
-- would serve a client of its own address. The Sentinels find it and demote it within half a minute.
if not access and term == 0 and 0 < grace_until and grace_until <= now and not has(options, CLUSTER)
  and (pcall_redis('PUBSUB', 'NUMSUB', '__sentinel__:hello')[2] or 0) > 0
then
  local server = pcall_redis('INFO', 'server')
  forgot = forgot or type(server) == 'string' and find(server, 'uptime_in_seconds:[12]?%d\r')
end

forgot = forgot or lost
if forgot then
  if has(options, UNCONFIRMED) then
    return { err = 'UNCONFIRMED too few other primaries name this one' }
  end
  epoch, grace_until = max(epoch + 1, known_epoch + 1, token_time), max(grace_until, now + grace)
  -- Tokens that were ahead of the clock may have gone on since the last write that is here, and on an
  -- old primary for the overlap.
  if layout then counter = counter + 500 * (max(0, now - sweep_at) + SWEEP_REST + grace - max_lease) end
  token_time = max(token_time, counter - 2 * LONGEST_LEAD_US)
end
if lost then
  local losses = call('HGET', KEY, 'losses')
  changed.losses = pack(LOSSES, (losses and unpack_record(LOSSES, losses) or 0) + 1, now)
end
local grace_left = grace_until > certain_now and min(grace, grace_until - certain_now) or 0
local recovering = grace_left > 0

-- Tokens need only rise per name, so each name's first grant in a batch gets the same block.
-- Blocks shrink rather than run far ahead of the clock.
local first_token = max(counter + 1, token_time)
local block = max(1, min(LONGEST_TURN, token_time + LONGEST_LEAD_US - first_token))
counter = first_token + block - 1
