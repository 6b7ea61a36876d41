-- A client with the primary's own address would go on locking there after the Sentinels had moved
-- their clients to a successor. So only one sort may lock: `access` is 'sentinel' for good, or the
-- time until which clients of the other sort may still be at work.
if has(options, FORCE) and access and (access == 'sentinel') ~= (term > 0) then
  changed.access = false
elseif not has(options, LOCKS) then
  -- Looking is safe either way.
elseif access == 'sentinel' then
  if term == 0 then return { err = 'ACCESS sentinel' } end
elseif term > 0 then
  if access and tonumber(changed.access or access) > certain_now then return { err = 'ACCESS direct' } end
  changed.access = 'sentinel'
elseif access and math.abs(access - now - 2.5 * grace) > grace / 2 or not (access or recovering) then
  changed.access = string.format('%d', now + 2 * grace + grace / 16)
end
