-- Fails where this user could not make a payment, and writes nothing.
-- KEYS: a stock key, and its receipts. ARGV: any field.
local calls = {
  { 'HSET', KEYS[2], 'receipt', '0' },
  ARGV[1] and { 'HINCRBY', KEYS[1], ARGV[1], '0' } or { 'INCRBY', KEYS[1], '0' },
}
-- Before Redis 7, a script cannot ask for the right to a write.
for _, call in ipairs(rawget(redis, 'acl_check_cmd') and calls or {}) do
  if not redis.acl_check_cmd(unpack(call)) then
    return redis.error_reply('NOPERM this user may not run ' .. call[1] .. ' on ' .. call[2])
  end
end
return redis.call('HLEN', KEYS[2])
