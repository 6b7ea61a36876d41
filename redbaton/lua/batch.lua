-- Runs a batch: renewals, then releases, then acquires, then calls.
--
-- Taking a free lock and releasing a sole holder are done here, on the stored bytes, and go
-- unmentioned in the reply. All else needs the queue, which is only built when asked for.

local records, mail, queue

local function open(field, record)
  if not queue then
    records, mail, queue = load_queue()
  end
  return queue.open(field, record)
end

local function stored(field, i)
  local record = changed[field]
  if record == nil then
    return fetched[i]
  end
  return record
end

local first, last = FIXED_ARGS + 1, FIXED_ARGS + renewals
for i = first, last do
  local lock, body = open(ARGV[i], fetched[i]), ARGV[i + operations]
  mail.reply(mail.entry(body, queue.renew(lock, body)))
end

first, last = last + 1, last + releases
for i = first, last do
  local field, body, record = ARGV[i], ARGV[i + operations], fetched[i]
  if record and sub(record, 1, 15) == body and not opened[field] then
    changed[field] = false
  elseif record then
    local lock = open(field, stored(field, i))
    queue.release(lock, body)
  end
end

first, last = last + 1, last + acquires
local granted = acquires > 0 and not recovering and pack('>I6 I7', now, first_token)
for i = first, last do
  local field, body = ARGV[i], ARGV[i + operations]
  local record = changed[field]
  if record == nil then record = fetched[i] end
  -- Byte 17 is the flags; of the three that ask for something, only a try is harmless here.
  if granted and not record and byte(body, 17) % 8 < 2 and not opened[field] then
    changed[field] = body .. granted
  else
    local lock = open(field, record)
    mail.reply(mail.entry(body, queue.acquire(lock, body)))
  end
end

local answer
for i = last + 1, FIXED_ARGS + operations do
  local lock = open(ARGV[i], stored(ARGV[i], i))
  answer = answer or load_calls(records, mail, queue)
  mail.reply(answer(lock, ARGV[i + operations]))
end

if sweep_at <= now then
  if not queue then
    records, mail, queue = load_queue()
  end
  sweep(records, queue)
end

if queue then records.save() end
changed.clock = pack(CLOCK, counter, epoch, grace_until, sweep_at, last_term) .. sweep_cursor
commit()

local header = pack('>I7 I6 I7 B I4 B', epoch, now, first_token, block, max(0, grace_until - now),
  (sweep_at <= now and 1 or 0) + (forgot and 2 or 0))
return queue and mail.deliver(header) or header .. '\0\0\0\0'
