-- Runs the postponed operations. Each is tried on its lock's line, and failing that by the queue.
-- Those are built only when first needed.

local VERBS = { 'renew', 'release', 'acquire' }
local line, queue, answer

for i = 1, postponed_length, 4 do
  local verb, slot, id, args = postponed[i], postponed[i + 1], postponed[i + 2], postponed[i + 3]
  local field, record, updated = ARGV[slot], locks[slot], nil
  local checksum_at = checksums_at + 2 * (slot - FIRST_SLOT)
  local checksum = sub(ARGV[1], checksum_at, checksum_at + 1)
  if verb ~= CALL and record and not (recovering or opened[field]) and byte(record) ~= QUEUE_TAG then
    line = line or load_line()
    updated = line[VERBS[verb]](record, id, args, checksum)
  end
  if updated then
    locks[slot] = updated
  elseif verb == CALL then
    queue = queue or load_queue()
    answer = answer or queue.load_calls()
    mail.reply(answer(queue.open(field, record, checksum), id, args))
  else
    queue = queue or load_queue()
    local code, number, text = queue[VERBS[verb]](queue.open(field, record, checksum), id, args)
    if code then mail.reply(mail.entry(id, checksum, code, number, text)) end
  end
end

if sweep_at <= now then
  queue = queue or load_queue()
  queue.sweep()
end

if queue then queue.save() end
deliver = mail.deliver
