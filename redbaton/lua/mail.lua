-- What clients are told: outcomes of this batch's operations, and notices about other tickets.

local mail = {
  HELD = 1, WAITING = 2, GONE = 3, REVOKED = 4, BUSY = 5, RECOVERING = 6, ALREADY_RAN = 7,
  WRONG_KIND = 8, WRONG_LIMIT = 9, TOO_MANY = 10, CHANGED = 11, LOOK = 12, ANSWER = 13,
  AGAIN = 14, UNREPLICATED = 15, MAY_HAVE_RUN = 16,
}

local outcomes, notices, identities, listening = {}, {}, { [client] = ARGV[4] }, { [client] = true }
local sharded = has(options, SHARDED)

function mail.entry(id, checksum, code, number, text)
  local entry = pack('>c15 c2 B I7 I4', id, checksum, code, number or 0, text and #text or 0)
  return text and entry .. text or entry
end

function mail.reply(entry)
  outcomes[#outcomes + 1] = entry
end

local function inbox(owner)
  return string.format('%s%08x%08x', ARGV[3], unpack_record('>I4 I4', owner, 2))
end

-- Whether a grant would be noticed. Owners that poll, and those we may not ask about, count.
function mail.reaches(id, flags)
  if has(flags, POLLS) then
    return true
  end
  local owner = sub(id, 1, 9)
  if listening[owner] == nil then
    local verb = sharded and 'SHARDNUMSUB' or 'NUMSUB'
    listening[owner] = pcall_redis('PUBSUB', verb, inbox(owner))[2] ~= 0
  end
  return listening[owner]
end

function mail.notify(id, checksum, code, number)
  local owner = sub(id, 1, 9)
  local entries = notices[owner] or {}
  entries[#entries + 1] = mail.entry(id, checksum, code, number)
  notices[owner] = entries
end

-- Describes a ticket and its owner.
function mail.describe(ticket)
  local identity = ''
  if not has(ticket.flags, DETACHED) then
    local owner = sub(ticket.id, 1, 9)
    identity = identities[owner] or sub(read('S' .. owner) or string.rep('\0', 17), 13)
    identities[owner] = identity
  end
  local age = max(0, now_us - (ticket.token > 0 and ticket.token or ticket.since))
  return pack('>B I4 I7 I7 I4 I2', ticket.flags, ticket.weight, ticket.token, age,
    max(0, ticket.renewed + ticket.lease - now), #identity + #ticket.label)
    .. identity .. ticket.label
end

-- Publishes to the other clients and returns the caller's share. Call it after the commit.
function mail.deliver(header)
  local own = notices[client]
  notices[client] = nil
  for owner, entries in pairs(notices) do
    pcall_redis(sharded and 'SPUBLISH' or 'PUBLISH', inbox(owner),
      header .. '\0\0\0\0' .. table.concat(entries))
  end
  local replies = table.concat(outcomes)
  return header .. pack('>I4', #replies) .. replies .. (own and table.concat(own) or '')
end
