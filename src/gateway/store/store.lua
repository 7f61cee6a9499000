-- Every change to the store, each as one atomic step. docs/deferred.md describes the keys.
-- ARGV is the keys' prefix, the operation's name, and its arguments. Times are Redis's own, in Unix seconds.

local prefix = ARGV[1]
local now = tonumber(redis.call('TIME')[1])
local MOST_LISTED = 10000
-- Counts are kept by the slot of time in which they end, so that to add them up takes few steps.
local EXPIRY_SLOT, DEADLINE_SLOT = 3600, 60

local function key(...)
  return prefix .. table.concat({...}, ':')
end

local function keep_until(name, time)
  if redis.call('EXPIRETIME', name) < tonumber(time) then
    redis.call('EXPIREAT', name, time)
  end
end

local function fields(name)
  local flat, map = redis.call('HGETALL', name), {}
  for i = 1, #flat, 2 do
    map[flat[i]] = flat[i + 1]
  end
  return map
end

-- A tenant's stored bytes.

local function charge(owner, bytes, expires)
  local slot = math.ceil(expires / EXPIRY_SLOT) * EXPIRY_SLOT
  redis.call('HINCRBY', key('bytes', owner), slot, bytes)
  keep_until(key('bytes', owner), slot)
end

local function refund(owner, bytes, expires)
  if tonumber(bytes or 0) > 0 then
    charge(owner, '-' .. bytes, expires)
  end
end

local function has_room(owner, limit, bytes)
  local used = 0
  for slot, count in pairs(fields(key('bytes', owner))) do
    if tonumber(slot) > now then
      used = used + count
    else
      redis.call('HDEL', key('bytes', owner), slot)
    end
  end
  return used + bytes <= tonumber(limit)
end

-- A tenant's list of files or of batches.

local function can_list(kind, owner)
  redis.call('ZREMRANGEBYSCORE', key(kind, owner), '-inf', now)
  return redis.call('ZCARD', key(kind, owner)) < MOST_LISTED
end

local function add_to(name, score, member, expires)
  redis.call('ZADD', name, score, member)
  keep_until(name, expires)
end

-- Jobs. A batch is one, and so is a single request.

local function add_to_backlog(job, requests)
  local slot = math.floor(job.deadline / DEADLINE_SLOT) * DEADLINE_SLOT
  if requests ~= 0 and redis.call('HINCRBY', key('backlog'), slot, requests) <= 0 then
    redis.call('HDEL', key('backlog'), slot)
  end
  keep_until(key('backlog'), job.expires)
end

local function unanswered(job)
  return job.total - job.completed - job.failed
end

local function finish(id, job, state)
  redis.call('HSET', key('job', id), 'state', state, 'ended', now)
  redis.call('ZREM', key('turns'), id)
  redis.call('ZREM', key('deadlines'), id)
  redis.call('DEL', key('job', id, 'attempts'))
  add_to_backlog(job, 0 - unanswered(job))
  if job.input == id then
    redis.call('DEL', key('file', id, 'parts'))
    refund(job.owner, job.input_bytes, job.expires)
  elseif redis.call('EXISTS', key('file', job.input)) == 1 then
    redis.call('HINCRBY', key('file', job.input), 'users', -1)
  end
end

local function is_answered(id, index)
  return redis.call('GETBIT', key('job', id, 'answered'), index) == 1
end

-- A request whose lease has run out, or else the next of the job that is furthest behind an even pace to its deadline.
local function next_request()
  local lapsed = redis.call('ZRANGE', key('leases'), '-inf', now, 'BYSCORE', 'LIMIT', 0, 1)[1]
  if lapsed then
    redis.call('ZREM', key('leases'), lapsed)
    return string.match(lapsed, '(.+)/(%d+)')
  end
  local id = redis.call('ZPOPMIN', key('turns'))[1]
  local job = id and fields(key('job', id))
  if not id or job.state ~= 'open' then
    return id, 0
  end
  local taken = redis.call('HINCRBY', key('job', id), 'taken', 1)
  if taken < tonumber(job.total) then
    add_to(key('turns'), job.created + (job.deadline - job.created) * taken / job.total, id, job.expires)
  end
  return id, taken - 1
end

local operations = {}

function operations.now()
  return now
end

function operations.add_parts(id, owner, limit, expires, first, ...)
  local parts, bytes = {...}, 0
  for _, part in ipairs(parts) do
    bytes = bytes + #part
  end
  if not has_room(owner, limit, bytes) then
    return 'full'
  end
  for offset, part in ipairs(parts) do
    redis.call('HSET', key('file', id, 'parts'), first + offset - 1, part)
  end
  redis.call('HSET', key('file', id), 'owner', owner, 'expires', expires)
  redis.call('HINCRBY', key('file', id), 'bytes', bytes)
  keep_until(key('file', id), expires)
  keep_until(key('file', id, 'parts'), expires)
  charge(owner, bytes, expires)
  return 'ok'
end

function operations.finish_file(id, owner, expires, record, custom_ids)
  if not can_list('files', owner) then
    return 'too many'
  end
  redis.call('HSET', key('file', id), 'owner', owner, 'expires', expires, 'record', record)
  redis.call('SET', key('file', id, 'ids'), custom_ids, 'EXAT', expires)
  keep_until(key('file', id), expires)
  add_to(key('files', owner), expires, id, expires)
  return 'ok'
end

function operations.delete_file(id, owner)
  local file = fields(key('file', id))
  if file.owner ~= owner then
    return 'missing'
  elseif tonumber(file.users or 0) > 0 then
    return 'in use'
  end
  redis.call('UNLINK', key('file', id), key('file', id, 'parts'), key('file', id, 'ids'))
  redis.call('ZREM', key('files', owner), id)
  refund(owner, file.bytes, file.expires)
  return 'ok'
end

function operations.delete_answers(id, outcome)
  local job = fields(key('job', id))
  if job.owner and redis.call('HSETNX', key('job', id), outcome .. '_deleted', 1) == 1 then
    redis.call('UNLINK', key('job', id, outcome))
    refund(job.owner, job[outcome .. '_stored'], job.expires)
  end
  return 'ok'
end

-- A batch reads the file `input`. A single request has its own id there, and brings its `body`. Gives the id of the job
-- that the call belongs to, which for a repeat is the first one's.
function operations.submit(id, owner, limit, window, retention, once, record, total, input, body)
  local first = once ~= '' and redis.call('GET', key('once', owner, once))
  local is_batch = input ~= id
  if first then
    return first
  elseif is_batch and redis.call('HGET', key('file', input), 'owner') ~= owner then
    return 'missing'
  elseif is_batch and not can_list('batches', owner) then
    return 'too many'
  elseif not has_room(owner, limit, #record + #body) then
    return 'full'
  end

  local deadline = now + window
  local expires = deadline + retention
  redis.call('HSET', key('job', id), 'owner', owner, 'record', record, 'input', input, 'input_bytes', #body, 'total', total,
    'taken', 0, 'completed', 0, 'failed', 0, 'state', 'open', 'created', now, 'deadline', deadline, 'expires', expires)
  keep_until(key('job', id), expires)
  charge(owner, #record + #body, expires)
  if once ~= '' then
    redis.call('SET', key('once', owner, once), id, 'EXAT', expires)
  end
  if is_batch then
    add_to(key('batches', owner), expires, id, expires)
    redis.call('HINCRBY', key('file', input), 'users', 1)
    redis.call('COPY', key('file', input, 'ids'), key('job', id, 'ids'))
    keep_until(key('job', id, 'ids'), expires)
    keep_until(key('file', input), deadline)
  else
    redis.call('HSET', key('file', id, 'parts'), 0, body)
  end
  keep_until(key('file', input, 'parts'), deadline)

  local job = fields(key('job', id))
  add_to_backlog(job, tonumber(total))
  add_to(key('turns'), now, id, expires)
  add_to(key('deadlines'), deadline, id, expires)
  if tonumber(total) == 0 then
    finish(id, job, 'invalid')
  end
  return id
end

function operations.claim(lease)
  for _ = 1, 1000 do
    local id, index = next_request()
    if not id then
      return false
    end
    local job = fields(key('job', id))
    if job.state == 'open' and not is_answered(id, index) then
      add_to(key('leases'), now + lease, id .. '/' .. index, job.expires)
      local part = redis.call('HGET', key('file', job.input, 'parts'), index)
      local attempts = redis.call('HGET', key('job', id, 'attempts'), index) or 0
      return {id, index, job.owner, job.record, job.input, part or '', attempts}
    end
  end
  return false
end

-- To renew a lease, or to end it so that the request runs again after `seconds`.
function operations.lease(id, index, seconds, failures)
  local expires = redis.call('HGET', key('job', id), 'expires')
  redis.call('ZADD', key('leases'), 'XX', now + seconds, id .. '/' .. index)
  if expires and tonumber(failures) > 0 then
    redis.call('HINCRBY', key('job', id, 'attempts'), index, failures)
    keep_until(key('job', id, 'attempts'), expires)
  end
  return 'ok'
end

-- `outcome` is completed or failed. Only the first answer to a request is kept.
function operations.answer(id, index, outcome, answer, plain_bytes)
  redis.call('ZREM', key('leases'), id .. '/' .. index)
  local job = fields(key('job', id))
  if job.state ~= 'open' or is_answered(id, index) then
    return 'missing'
  end
  redis.call('HSET', key('job', id, outcome), index, answer)
  keep_until(key('job', id, outcome), job.expires)
  redis.call('SETBIT', key('job', id, 'answered'), index, 1)
  keep_until(key('job', id, 'answered'), job.expires)
  job[outcome] = redis.call('HINCRBY', key('job', id), outcome, 1)
  redis.call('HINCRBY', key('job', id), outcome .. '_bytes', plain_bytes)
  redis.call('HINCRBY', key('job', id), outcome .. '_stored', #answer)
  charge(job.owner, #answer, job.expires)
  add_to_backlog(job, -1)
  if unanswered(job) == 0 then
    finish(id, job, 'done')
  end
  return 'ok'
end

function operations.note_on_disk(id)
  if redis.call('HEXISTS', key('job', id), 'ended') == 1 then
    redis.call('HSET', key('job', id), 'on_disk', 1)
  end
  return 'ok'
end

function operations.cancel(id)
  local job = fields(key('job', id))
  if job.state == 'open' then
    finish(id, job, 'cancelled')
  end
  return 'ok'
end

-- Ends the jobs whose deadline has passed. Gives how many requests that left unanswered, and the backlog: for each slot
-- of deadlines, the seconds until it and its requests.
function operations.sweep()
  local expired, backlog = 0, {}
  for _, id in ipairs(redis.call('ZRANGE', key('deadlines'), '-inf', now, 'BYSCORE', 'LIMIT', 0, 1000)) do
    local job = fields(key('job', id))
    redis.call('ZREM', key('deadlines'), id)
    if job.state == 'open' then
      expired = expired + unanswered(job)
      finish(id, job, 'expired')
    end
  end
  for slot, requests in pairs(fields(key('backlog'))) do
    if slot + DEADLINE_SLOT > now then
      table.insert(backlog, {slot - now, tonumber(requests)})
    else
      redis.call('HDEL', key('backlog'), slot)
    end
  end
  return {expired, backlog}
end

-- The cache may fill half of a tenant's room, so that it never keeps work out.
function operations.cache(id, owner, limit, seconds, answer)
  if has_room(owner, limit / 2, #answer) and redis.call('SET', key('cache', owner, id), answer, 'NX', 'EX', seconds) then
    charge(owner, #answer, now + seconds)
  end
  return 'ok'
end

return operations[ARGV[2]](unpack(ARGV, 3))
