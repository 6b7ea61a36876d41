-- Calls that only look.

local inspect = {}
local SUMMARY = '>B I4 I4 I4 I4 I6 c15 I2 B'

-- How many more tickets and locks this batch may read. A call that finds none left is sent again,
-- and one that finds any runs to its own limit.
inspect.reads_left = 500

local function is_dead(ticket)
  return ticket.renewed + ticket.lease <= certain_now
end

-- Describes a lock, its latest holder, and the first `most` tickets of its list. Also returns
-- whether its counts may still include the dead.
local function summarize(lock, most)
  local parts, count, latest = { '' }, 0, lock.used > 0 and lock.latest or NONE
  local function add(ticket)
    if is_dead(ticket) then
      lock.check_at, lock.unfinished = 0, true
    else
      count = count + 1
      parts[count + 1] = mail.describe(ticket)
    end
  end
  if latest ~= NONE then add(records.peek(lock, latest)) end
  local id = lock.head
  while id ~= NONE and most > 0 do
    local ticket = records.peek(lock, id)
    if id ~= latest then add(ticket) end
    id, most, inspect.reads_left = ticket.after, most - 1, inspect.reads_left - 1
  end
  parts[1] = pack(SUMMARY, lock.kind, lock.limit, lock.used, lock.holders,
    lock.size - lock.holders, max(0, lock.keep_until - now), lock.latest, count, #lock.extra)
    .. lock.extra
  return table.concat(parts), lock.check_at <= certain_now
end

-- The same for a line. One whose holder has expired is left out: its waiters, if any are alive, are
-- about to look.
local function summarize_line(record)
  local holder, kind, limit, at = records.entry(record, 1)
  if is_dead(holder) then return end
  local waiters = 0
  while at <= #record do
    local waiter, _, _, following = records.entry(record, at)
    waiters, at = waiters + (is_dead(waiter) and 0 or 1), following
  end
  holder.token = holder.since
  return pack(SUMMARY, kind, limit, holder.weight, 1, waiters, 0, holder.id, 1, 0)
    .. mail.describe(holder)
end

-- The last byte of each call's arguments says that the caller will wait for exact counts.
local function waits(args)
  return byte(args, -1) == 1
end

function inspect.one(lock, args)
  local kind, limit, most = unpack_record('>B I4 I2', args)
  if kind > 0 then
    local refusal, detail = queue.adopt(lock, kind, limit)
    if refusal then return refusal, detail end
  end
  if records.vacant(lock) then
    return mail.ANSWER, now
  elseif most > 0 and inspect.reads_left <= 0 or waits(args) and lock.check_at <= certain_now then
    return mail.AGAIN
  end
  local summary, inexact = summarize(lock, most)
  if inexact and waits(args) then return mail.AGAIN end
  return mail.ANSWER, now, summary
end

-- Answers with the next cursor, then the name and summary of each lock on this page.
function inspect.page(_, args)
  if inspect.reads_left <= 0 then return mail.AGAIN end
  inspect.reads_left = 0
  local page = call('HSCAN', KEY, sub(args, 1, -2), 'COUNT', '200')
  local parts, entries = { pack('>I2', #page[1]), page[1] }, page[2]
  for i = 1, #entries, 2 do
    local field = entries[i]
    if sub(field, 1, 1) == 'L' then
      local record, summary, inexact = records.current(field, entries[i + 1]), nil, false
      if opened[field] or record and byte(record) == QUEUE_TAG then
        local lock = queue.open(field, record)
        if not records.vacant(lock) then summary, inexact = summarize(lock, 1) end
      elseif record then
        summary = summarize_line(record)
      end
      if inexact and waits(args) then return mail.AGAIN end
      if summary then parts[#parts + 1] = pack('>I2', #field - 1) .. sub(field, 2) .. summary end
    end
  end
  return mail.ANSWER, now, table.concat(parts)
end
