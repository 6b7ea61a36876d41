-- A latch is a lock that is never granted. Its waiters are observers, and `latest` names the call
-- that created it for as long as it is counting.

local latch = {}
local STATE = '>I4 I6'

-- How long past its expiry a latch still tells its outcome.
local REMEMBERED = 3600000

local function refuse_other_kinds(lock)
  return queue.adopt(lock, records.LATCH, 0)
end

function latch.create(lock, args, id)
  local refusal, detail = refuse_other_kinds(lock)
  if refusal then return refusal, detail end
  local count, lifetime = unpack_record('>I4 I6', args)
  if lock.extra ~= '' and select(2, unpack_record(STATE, lock.extra)) > now then
    if count ~= lock.limit then return mail.WRONG_LIMIT, lock.limit end
    return mail.ANSWER, 0
  end
  lock.limit, lock.extra = count, pack(STATE, count, now + lifetime)
  lock.keep_until, lock.declared = now + lifetime + REMEMBERED, read_losses() + 1
  queue.announce(lock, id)
  return mail.ANSWER, 1
end

function latch.count_down(lock, participant)
  local refusal, detail = refuse_other_kinds(lock)
  if refusal then return refusal, detail end
  if lock.extra == '' then
    return mail.GONE
  end
  local remaining, expires = unpack_record(STATE, lock.extra)
  local round = lock.latest
  local counts = remaining > 0 and expires > now and use_rounds().arrive(round, participant, expires)
  if counts then
    remaining = remaining - 1
    lock.extra = pack(STATE, remaining, expires)
    if remaining == 0 then
      use_rounds().finish(round)
      queue.announce(lock, records.NONE)
    end
  end
  return mail.ANSWER, now, lock.extra .. (counts and '\1' or '\0')
end

function latch.delete(lock)
  local refusal, detail = refuse_other_kinds(lock)
  if refusal then return refusal, detail end
  local existed = lock.extra ~= ''
  if lock.limit > SWEEP_PAGE then sweep_at = now end
  use_observers().remove_latch(lock)
  return mail.ANSWER, existed and 1 or 0
end
