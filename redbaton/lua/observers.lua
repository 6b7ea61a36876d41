-- Those who watch an election or wait for a latch. An observer's label is the lock's `latest` as it saw
-- it, and it is sent away when that changes.

local function news_for(lock, observer)
  return mail.CHANGED, lock.kind == records.LATCH and use_rounds().is_done(observer.label) and 1 or 0
end

-- Adds an observer at the head, unless there is news for it already.
function observers.add(lock, observer)
  if observer.label ~= lock.latest then return news_for(lock, observer) end
  records.link(lock, observer, NONE, lock.head)
end

-- Removes an observer, and returns what it is to be told.
function observers.dismiss(lock, observer)
  records.unlink(lock, observer)
  return news_for(lock, observer)
end

function observers.dismiss_all(lock)
  while lock.head ~= NONE do
    local head = ticket_by_id(lock, lock.head)
    if not has(head.flags, OBSERVER) then break end
    if not budget.spend(VISIT_COST) then
      -- A pass takes over. Observers that come back join at the head, behind it.
      lock.scan, lock.soonest, lock.check_at, lock.unfinished = lock.head, NEVER, 0, true
      break
    end
    mail.notify(head.id, lock.checksum, observers.dismiss(lock, head))
  end
end

-- Ends the round of a latch, whose waiters then look again.
function observers.remove_latch(lock)
  if lock.latest ~= NONE then use_rounds().forget(lock.latest) end
  lock.extra, lock.keep_until, lock.latest = '', 0, NONE
  observers.dismiss_all(lock)
end

-- A latch that comes back from an older copy of the data may be an earlier round, whose arrivals
-- would open this one. `declared` is 1 more than the losses before its creation, or 0 if unknown.
function observers.check_latch(lock)
  local current = read_losses() + 1
  if lock.declared == 0 and (current == 1 or lock.latest ~= NONE) then lock.declared = current end
  if lock.declared ~= current then observers.remove_latch(lock) end
end
