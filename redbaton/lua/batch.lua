-- Runs a batch: renewals, then releases, then acquires, then calls.
--
-- Taking a free lock and releasing a lone holder are done right here. The rest is tried on the
-- lock's line, and failing that by the queue. Each is built only when it is first needed.

local mail, line, records, queue

local function need_queue()
  mail = mail or load_mail()
  if not queue then records, queue = load_queue(mail) end
end

local function run(verb, field, record, body)
  if record and not (recovering or opened[field]) and byte(record) ~= QUEUE_TAG then
    mail = mail or load_mail()
    line = line or load_line(mail)
    local updated = line[verb](record, body)
    if updated then
      changed[field] = updated
      return
    end
  end
  need_queue()
  local code, number, text = queue[verb](queue.open(field, record), body)
  if code then mail.reply(mail.entry(body, code, number, text)) end
end

local releases_from = FIXED_ARGS + renewals + 1
local acquires_from = releases_from + releases
local calls_from = acquires_from + acquires
local granted = acquires > 0 and not recovering and pack(STAMP, now, first_token)
local answer

for i = FIXED_ARGS + 1, FIXED_ARGS + operations do
  local field, body = ARGV[i], ARGV[i + operations]
  local record = changed[field]
  if record == nil then record = fetched[i] end

  if i < releases_from then
    run('renew', field, record, body)
  elseif i < acquires_from then
    if record and #record == ENTRY_LENGTH and sub(record, 1, 15) == body and not opened[field] then
      changed[field] = false
    else
      run('release', field, record, body)
    end
  elseif i < calls_from then
    -- Byte 17 is the flags. Periods and observers need the queue even on a free lock.
    if granted and not record and byte(body, 17) % POLLS <= TRY and not opened[field] then
      changed[field] = body .. granted
    else
      run('acquire', field, record, body)
    end
  else
    need_queue()
    answer = answer or load_calls(mail, records, queue)
    mail.reply(answer(queue.open(field, record), body))
  end
end

if sweep_at <= now then
  need_queue()
  sweep(records, queue)
end

if queue then records.save() end
changed.clock = pack(CLOCK, counter, epoch, grace_until, sweep_at, last_term) .. sweep_cursor
commit()

local header = pack('>I7 I6 I7 B I4 B', epoch, now, first_token, block, max(0, grace_until - now),
  (sweep_at <= now and 1 or 0) + (forgot and 2 or 0))
return mail and mail.deliver(header) or header .. '\0\0\0\0'
