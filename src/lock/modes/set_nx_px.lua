-- The value is the owner's token. Finding one's own means that a request was replayed.
if ask == 'acquire' and redis.call('SET', key, token, 'NX', 'PX', ttl) then
  return granted()
elseif value ~= token then
  return refused()
elseif ask == 'release' then
  redis.call('DEL', key)
else
  redis.call('PEXPIRE', key, ttl)
end
return granted()
