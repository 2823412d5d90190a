-- The value is the expiry, and nothing but digits: the Java job parses it. A timestamp names no
-- owner, so a companion key holds the token, with the value that it wrote.
local companion = KEYS[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local expiry = string.format('%.0f', now + ttl)
local owner, written = (redis.call('GET', companion) or ''):match('^(%S+) (%d+)$')
if written ~= value then
  owner = nil
end

local recovered
if owner == token and ask == 'release' then
  redis.call('DEL', key, companion)
  return granted()
elseif owner == token then
  redis.call('SET', key, expiry)
elseif ask ~= 'acquire' then
  return refused(owner)
elseif redis.call('SETNX', key, expiry) == 0 then
  -- While a TTL runs, the Java job may be working, whatever its value says.
  if format ~= 'setnx-getset' or redis.call('PTTL', key) >= 0 or tonumber(value) >= now then
    return refused(owner)
  end
  recovered = redis.call('GETSET', key, expiry)
end
redis.call('PEXPIRE', key, ttl)
redis.call('SET', companion, token .. ' ' .. expiry, 'PX', ttl)
return granted(recovered)
