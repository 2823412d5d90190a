-- Adds to one count of stock, unless this payment or a later one has been made to it.
-- KEYS: the stock, and its receipts. ARGV: the receipt, the payment's number, the quantity, and any field.
local receipt, number, quantity, field = ARGV[1], ARGV[2], ARGV[3], ARGV[4]

local last = redis.call('HGET', KEYS[2], receipt) or '0'
if tonumber(last) >= tonumber(number) then
  return 'repeat'
end
local exists = field and redis.call('HEXISTS', KEYS[1], field) or redis.call('EXISTS', KEYS[1])
-- A script that fails keeps what it has written, so this shows first that the receipt can be written.
redis.call('HSET', KEYS[2], receipt, last)
if exists == 1 and field then
  redis.call('HINCRBY', KEYS[1], field, quantity)
elseif exists == 1 then
  redis.call('INCRBY', KEYS[1], quantity)
end
-- A key that is gone gets a receipt too, or a late repeat could add to a new sale of that name.
redis.call('HSET', KEYS[2], receipt, number)
return exists == 1 and 'paid' or 'missing'
