-- Runs a batch, and answers each operation with a code and a value.

-- A batch delayed on a dead socket must not take again what its successors gave back.
local MEMORY = '60000'
if tonumber(call('GET', own_key) or 0) > tonumber(ARGV[1]) then
  return { err = 'STALE the batch came too late' }
end
-- A script that starts by deleting may write on a full server.
call('DEL', own_key)
call('SET', own_key, ARGV[1], 'PX', MEMORY)

local function run(verb, format, name, owner, ...)
  if verb ~= 'create' and verb ~= 'count_down' then
    return formats[format][verb](name, owner, ...)
  end
  local earlier = call('GET', receipt(owner))
  if earlier then return ANSWER, tonumber(earlier) end
  local code, value = formats[format][verb](name, owner, ...)
  call('SET', receipt(owner), whole(value), 'PX', MEMORY)
  return code, value
end

local function explain(problem, name)
  local text = type(problem) == 'table' and problem.err or problem
  if string.find(text, 'WRONGTYPE', 1, true) then
    local kind = call('TYPE', name).ok
    return FOREIGN, kind == 'hash' and call('HEXISTS', name, 'mode') == 1 and 'rwlock' or kind
  elseif string.find(text, 'user executing') or string.find(text, 'ACL') then
    return DENIED, text
  end
  error(problem)
end

local replies = {}
for i = 2, #KEYS do
  local at = 6 * i - 8
  local ok, code, value = pcall(run, ARGV[at], ARGV[at + 1], KEYS[i], unpack(ARGV, at + 2, at + 5))
  if not ok then code, value = explain(code, KEYS[i]) end
  replies[i - 1] = { code or 0, value or 0 }
end
return replies
