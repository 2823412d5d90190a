-- A hash of owner to hold count. The count is set, not added to, so that a replay is harmless.
local owner = kind == 'hash' and redis.call('HKEYS', key)[1] or nil
if owner == token and ask == 'release' then
  redis.call('DEL', key)
  -- Wakes Redisson's waiters. Without the right to publish, they wake when the TTL would end.
  local channel = 'redisson_lock__channel:' .. (key:find('{', 1, true) and key or '{' .. key .. '}')
  redis.pcall('PUBLISH', channel, 0)
  if ARGV[5] == 'cluster' then
    redis.pcall('SPUBLISH', channel, 0)
  end
elseif owner == token or (ask == 'acquire' and kind == 'none') then
  redis.call('HSET', key, token, holds)
  redis.call('PEXPIRE', key, ttl)
else
  return refused(owner)
end
return granted()
