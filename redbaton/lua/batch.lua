-- Runs the postponed operations. Each is tried on its lock's line, and failing that by the queue.
-- Those are built only when first needed.

local VERBS = { 'renew', 'release', 'acquire' }
local line, records, queue, answer

local function need_queue()
  if not queue then records, queue = load_queue() end
end

for i = 1, postponed_length, 3 do
  local verb, slot, body = postponed[i], postponed[i + 1], postponed[i + 2]
  local field, record, updated = ARGV[slot], locks[slot], nil
  if verb ~= CALL and record and not (recovering or opened[field]) and byte(record) ~= QUEUE_TAG then
    line = line or load_line()
    updated = line[VERBS[verb]](record, body)
  end
  if updated then
    locks[slot] = updated
  elseif verb == CALL then
    need_queue()
    answer = answer or load_calls(records, queue)
    mail.reply(answer(queue.open(field, record), body))
  else
    need_queue()
    local code, number, text = queue[VERBS[verb]](queue.open(field, record), body)
    if code then mail.reply(mail.entry(body, code, number, text)) end
  end
end

if sweep_at <= now then
  need_queue()
  sweep(records, queue)
end

if queue then records.save() end
deliver = mail.deliver
