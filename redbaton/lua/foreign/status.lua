-- Tells what a name holds, as far as its keys show.

formats.any = {}

local MOST_LISTED = 1000

function formats.any.status(name)
  local kind, time_left = call('TYPE', name).ok, call('PTTL', name)
  local waiters = call('LRANGE', 'redisson_lock_queue:' .. tagged(name), 0, MOST_LISTED - 1)
  local token = call('GET', 'redisson_lock_token:' .. tagged(name))
  local format, holders, count = #waiters > 0 and 'fair' or token and 'fenced' or 'lock', {}, ''

  if kind == 'hash' then
    for _, field in ipairs(call('HKEYS', name)) do
      if field == 'mode' then
        format = 'rwlock'
      elseif #holders < MOST_LISTED then
        holders[#holders + 1] = field
      end
    end
  elseif kind == 'string' then
    local value = call('GET', name)
    if is_counter(name) then
      format, count = call('EXISTS', permits_key(name)) == 1 and 'expirable' or 'counter', value
    else
      format, holders = 'plain', { string.sub(value, 1, 1024) }
    end
  elseif kind ~= 'none' then
    in_another_format()
  elseif #waiters == 0 then
    return ANSWER, ''
  end

  local words = { format, whole(time_left), count, token or '', whole(#holders), unpack(holders) }
  for _, waiter in ipairs(waiters) do words[#words + 1] = waiter end
  for i, word in ipairs(words) do words[i] = struct.pack('>I4', #word) .. word end
  return ANSWER, table.concat(words)
end
