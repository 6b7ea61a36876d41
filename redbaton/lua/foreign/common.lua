-- What the foreign formats share.
--
-- KEYS: the client's own key, then a name per operation.
-- ARGV: the batch's number, the client's time, whether channels are sharded, then per operation
-- its verb, format, owner, lease, amount and mode.
--
-- A format has `take`, `keep` and `give`. Each is safe to repeat.

local call = redis.call
local own_key, now, sharded = KEYS[1], tonumber(ARGV[2]), ARGV[3] == '1'
local HELD, WAITING, GONE, FOREIGN, DENIED, ANSWER = 1, 2, 3, 4, 5, 6
local formats = {}

-- Redisson takes any opening brace in a name for a hash tag.
local function tagged(name)
  return string.find(name, '{', 1, true) and name or '{' .. name .. '}'
end

-- Java listens to one family of channels, and there is no telling which.
local function publish(channel, message)
  redis.pcall('PUBLISH', channel, message)
  if sharded then redis.pcall('SPUBLISH', channel, message) end
end

local function whole(number)
  return string.format('%d', number)
end

-- A key of ours that remembers what a format does not.
local function receipt(owner)
  return own_key .. ':' .. owner
end

local function in_another_format()
  error('WRONGTYPE')
end

-- Semaphores and latches are bare numbers. A plain lock may be a number too, but it expires.
local function is_counter(name)
  return call('PTTL', name) == -1 and string.find(call('GET', name), '^%-?%d+$')
end

local function counter(name)
  local value = call('GET', name)
  return value and (string.find(value, '^%-?%d+$') and tonumber(value) or in_another_format())
end
