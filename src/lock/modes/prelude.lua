-- Begins every mode's script: reads the key in whatever format it is.
local key, ask, token, ttl, holds = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local kind = redis.call('TYPE', key).ok
local value = kind == 'string' and redis.call('GET', key) or ''
local format = kind
if kind == 'hash' then
  format = 'redisson'
elseif kind == 'string' then
  format = value:match('^%d+$') and 'setnx-getset' or 'set-nx-px'
end

local function granted(recovered)
  return { 1, recovered or '', '', 0 }
end

local function refused(owner)
  return { 0, owner or value, format, redis.call('PTTL', key) }
end
