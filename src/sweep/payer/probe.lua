-- Fails where this user could not make a payment, and writes nothing.
-- KEYS: a stock key, and its receipts. ARGV: any field.

-- Before Redis 7, a script cannot ask for the right to a write. So each write is tried with
-- arguments that it refuses, and Redis reads those only once it has allowed the call.
local errors = { HSET = redis.pcall('HSET', KEYS[2], 'receipt', '0', 'odd').err }
if ARGV[1] then
  errors.HINCRBY = redis.pcall('HINCRBY', KEYS[1], ARGV[1], 'none').err
else
  errors.INCRBY = redis.pcall('INCRBY', KEYS[1], 'none').err
end
for command, text in pairs(errors) do
  if not (text:find('number of arguments') or text:find('not an integer')) then
    return redis.error_reply('ERR a payment needs ' .. command .. ' on ' .. KEYS[command == 'HSET' and 2 or 1] .. ': ' .. text)
  end
end
redis.call('HGET', KEYS[2], 'receipt')
if ARGV[1] then
  redis.call('HEXISTS', KEYS[1], ARGV[1])
else
  redis.call('EXISTS', KEYS[1])
end
return redis.call('HLEN', KEYS[2])
