-- Every step that Callward takes in Redis. Times are microseconds by the server's clock.
--
-- The hash `meta` describes the store:
--   format    the version of every key under this prefix
--   identity  when it was made, which names it
--   lost      set by a guard that has found it emptied, so that guards that never knew it stop too
--   accepted  when a person last vouched for it, after which guards that knew an older one follow
--   mover     the token of a move that has not finished
--   changes   rises when running guards should look again
--   bytes     the size of the records in the stream, and `dropped` once old ones have made room
--   writes    counts writes to tables; the key of each table that has rows holds its last
--   mark:KEY  a copy of each mark, since Redis may evict a key that expires and nobody would know
--   swept     when the copies that have expired were last removed
--   aged      when the stream was last found to hold no record past its age limit

local FORMAT = '1'
local RECEIPT_MS = 60000
local MOST_DROPPED = 100
local TIDY_EVERY = 60000000
-- As in counter_ops.rs.
local TOKEN_BYTES, JOURNAL_PART_BYTES, JOURNAL_LIFETIME_MS = 8, 262144, 86400000

local call = redis.call
local meta, stream, receipt = KEYS[1], KEYS[2], KEYS[3]
local step, known, last_seen, may_create = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
local mover, serial, deadline = ARGV[5], tonumber(ARGV[6]), tonumber(ARGV[7])
local FIRST_KEY, argument = 4, 7

local clock = call('TIME')
local now = clock[1] * 1000000 + clock[2]
-- The copies of this step's marks are read in the same command, so they cost a call next to nothing.
local wanted = { 'format', 'identity', 'lost', 'accepted', 'mover', 'changes', 'aged' }
local FIRST_COPY = #wanted + 1
for index = FIRST_KEY, #KEYS do wanted[#wanted + 1] = 'mark:' .. KEYS[index] end
local found = call('HMGET', meta, unpack(wanted))
local format, identity, lost, accepted, moving, changes, aged = unpack(found, 1, FIRST_COPY - 1)
identity, changes = tonumber(identity), tonumber(changes) or 0

local function next_argument()
  argument = argument + 1
  return ARGV[argument]
end

local function digits(number)
  return string.format('%d', number)
end

local function refusal(status, values)
  return { status, now, changes, 0, values or {} }
end

local function create()
  -- Starting the counts at the time makes them differ from those of a store that stood here before.
  identity, changes = now, now
  local start = digits(now)
  call('HSET', meta, 'format', FORMAT, 'identity', start, 'changes', start, 'writes', start)
end

local function lose()
  call('HSET', meta, 'lost', 1)
  return 'lost'
end

local function accept()
  if not identity then create() end
  call('HSET', meta, 'accepted', digits(now))
  call('HDEL', meta, 'lost')
  changes = call('HINCRBY', meta, 'changes', 1)
  return 'ok'
end

-- Nothing if the table has been evicted or deleted behind our back.
local function version_of(rows)
  local version = call('HGET', meta, rows)
  if version and call('EXISTS', rows) == 0 then
    call('HDEL', meta, rows)
    return nil
  end
  return version or '0'
end

local function set_time(key, time)
  call('SET', key, digits(time), 'PX', digits((time - now) / 1000 + 1))
end

local function set_mark(key, time)
  call('HSET', meta, 'mark:' .. key, digits(time))
  set_time(key, time)
  if math.abs(now - (tonumber(call('HGET', meta, 'swept')) or 0)) < TIDY_EVERY then return end
  local fields = call('HGETALL', meta)
  for index = 1, #fields, 2 do
    if fields[index]:sub(1, 5) == 'mark:' and tonumber(fields[index + 1]) <= now then
      call('HDEL', meta, fields[index])
    end
  end
  call('HSET', meta, 'swept', digits(now))
end

-- Guards from before the copies set only the key.
local function mark_of(index)
  local copy = found[FIRST_COPY + index - FIRST_KEY]
  return math.max(tonumber(call('GET', KEYS[index])) or 0, tonumber(copy) or 0)
end

local function append(record)
  call('XADD', stream, '*', 'record', record)
  return call('HINCRBY', meta, 'bytes', #record)
end

local function drop_oldest(bytes, most)
  local oldest = call('XRANGE', stream, '-', '+', 'COUNT', MOST_DROPPED)
  if #oldest < MOST_DROPPED then
    -- These are all, whatever someone may have deleted by hand.
    bytes = 0
    for _, entry in ipairs(oldest) do bytes = bytes + #entry[2][2] end
  end
  local first = 1
  while first < #oldest and bytes > most - most / 256 do
    bytes, first = bytes - #oldest[first][2][2], first + 1
  end
  call('XTRIM', stream, 'MINID', oldest[first][1])
  call('HSET', meta, 'bytes', digits(bytes))
  if first > 1 then call('HSET', meta, 'dropped', 1) end
end

-- An entry's id starts with the millisecond at which it was added.
local function drop_expired(max_age_ms)
  local before = digits(math.max(now / 1000 - max_age_ms, 0))
  local expired, bytes = call('XRANGE', stream, '-', before, 'COUNT', MOST_DROPPED), 0
  if #expired < MOST_DROPPED then call('HSET', meta, 'aged', digits(now)) end
  if #expired == 0 then return end
  for _, entry in ipairs(expired) do bytes = bytes + #entry[2][2] end
  call('XTRIM', stream, 'MAXLEN', call('XLEN', stream) - #expired)
  call('HINCRBY', meta, 'bytes', digits(-bytes))
  call('HSET', meta, 'dropped', 1)
end

-- A journal is two keys from `index` on: its older and its newer part. Each is read once.
local parts = {}
local function part(index)
  local key = KEYS[index]
  parts[key] = parts[key] or call('GET', key) or ''
  return parts[key]
end

-- `tokens` is a line break, and then tokens with nothing between them.
local function holds_any(index, tokens)
  for start = 2, #tokens, TOKEN_BYTES do
    local token = tokens:sub(start, start + TOKEN_BYTES - 1)
    if part(index + 1):find(token, 1, true) or part(index):find(token, 1, true) then return true end
  end
end

local function append_line(index, line)
  local older, newer = KEYS[index], KEYS[index + 1]
  local length = call('APPEND', newer, line)
  call('PEXPIRE', newer, JOURNAL_LIFETIME_MS)
  if length >= JOURNAL_PART_BYTES then call('RENAME', newer, older) end
end

local function update_counters()
  -- Its sender has given up, and has refused the call.
  if deadline > 0 and now > deadline then return 'late' end
  local takes, index, lines = 0, FIRST_KEY, {}
  while index <= #KEYS do
    local key, what, first, second = KEYS[index], next_argument(), next_argument(), next_argument()
    if what == 'line' then
      lines[#lines + 1] = { index, first }
      index = index + 1
    elseif what == 'look_up' or what == 'look_up_and_vouch' then
      if not holds_any(index, second) then
        if holds_any(index, first) then return 'suspect' end
        if what ~= 'look_up' then lines[#lines + 1] = { index, second:sub(1, 1 + TOKEN_BYTES) } end
      end
      index = index + 1
    elseif what == 'take' then
      local time, cost, capacity = tonumber(call('GET', key)) or 0, tonumber(first), tonumber(second)
      -- The cap keeps a clock that was set back from emptying the bucket for longer.
      if time - now > capacity then set_time(key, now + capacity) end
      local used = math.min(math.max(time - now, 0), capacity) + cost
      if used > capacity then return 'empty ' .. takes .. ' ' .. digits(used - capacity) end
      set_time(key, now + used)
      takes = takes + 1
    elseif what == 'not_renewed' and mark_of(index) > tonumber(first) then
      return 'renewed'
    elseif what == 'unmarked' and mark_of(index) > now then
      return 'marked'
    elseif what == 'mark' and mark_of(index) < now + tonumber(first) then
      set_mark(key, now + tonumber(first))
    end
    index = index + 1
  end
  for _, line in ipairs(lines) do append_line(line[1], line[2]) end
  local most = tonumber(next_argument())
  if most then
    local max_age_ms = tonumber(next_argument())
    local bytes = append(next_argument())
    if bytes > most then drop_oldest(bytes, most) end
    if max_age_ms > 0 and math.abs(now - (tonumber(aged) or 0)) > TIDY_EVERY then
      drop_expired(max_age_ms)
    end
  end
  return 'ok'
end

-- A row's key and value, which is false for a row that is absent.
local function next_row()
  local key, is_present, value = next_argument(), next_argument(), next_argument()
  return key, is_present == '1' and value
end

local function commit()
  for index = FIRST_KEY, #KEYS do
    local version, expected = version_of(KEYS[index]), next_argument()
    if not version then return lose() end
    if expected ~= '' and expected ~= version then return 'conflict' end
    for _ = 1, tonumber(next_argument()) do
      local key, value = next_row()
      if call('HGET', KEYS[index], key) ~= value then return 'conflict' end
    end
  end
  for index = FIRST_KEY, #KEYS do
    local rows, count = KEYS[index], tonumber(next_argument())
    if count > 0 then
      -- First, since a full Redis refuses only a script that has not written yet.
      local version = digits(call('HINCRBY', meta, 'writes', 1))
      for _ = 1, count do
        local key, value = next_row()
        if value then call('HSET', rows, key, value) else call('HDEL', rows, key) end
      end
      if call('EXISTS', rows) == 1 then
        call('HSET', meta, rows, version)
      else
        call('HDEL', meta, rows)
      end
    end
  end
  if next_argument() == '1' then changes = call('HINCRBY', meta, 'changes', 1) end
  return 'ok'
end

local function append_all()
  for index = argument + 1, #ARGV do append(ARGV[index]) end
  return 'ok'
end

-- The records, oldest first, and then the id of the last.
local function page()
  local cursor, count, lines = next_argument(), next_argument(), {}
  local is_last = cursor == ''
  local entries = is_last and call('XREVRANGE', stream, '+', '-', 'COUNT', count)
    or call('XRANGE', stream, '(' .. cursor, '+', 'COUNT', count)
  for index = 1, #entries do
    local entry = entries[is_last and #entries + 1 - index or index]
    lines[index], lines[index + 1] = entry[2][2], entry[1]
  end
  return 'ok', lines
end

local function tables()
  local keys = {}
  for _, field in ipairs(call('HKEYS', meta)) do
    if field:sub(1, 1) == '{' then keys[#keys + 1] = field end
  end
  return keys
end

local function start_move()
  if not moving and (#tables() > 0 or call('EXISTS', stream) == 1) then return 'occupied' end
  accept()
  call('HSET', meta, 'mover', mover, 'bytes', 0)
  call('DEL', stream)
  for index = FIRST_KEY, #KEYS do
    call('DEL', KEYS[index])
    call('HDEL', meta, KEYS[index])
  end
  return 'ok'
end

-- Why this guard may not use this store, if it may not.
local function reason_to_refuse()
  if not identity then
    if known == 0 and may_create == '0' then return 'absent' end
    create()
    return known > 0 and lose()
  end
  if mover ~= (moving or '') then return mover == '' and 'moving' or 'overtaken' end
  if lost then return 'lost' end
  if known > 0 and known ~= identity and (tonumber(accepted) or 0) <= known then
    -- If it was made since we last saw ours, a guard that knew none has taken a loss for a first use.
    return last_seen > 0 and identity > last_seen and lose() or 'replaced'
  end
end

-- Does a write once, however often its sender has had to send it.
local function once(write)
  local done, status = (call('GET', receipt) or ''):match('^(%d+) (.*)$')
  if done and tonumber(done) >= serial then return status end
  status = write()
  if status ~= 'late' then call('SET', receipt, ARGV[6] .. ' ' .. status, 'PX', RECEIPT_MS) end
  return status
end

if format and format ~= FORMAT then return refusal('format', { format, FORMAT }) end
if step == 'tables' then return refusal('ok', tables()) end
local why = step ~= 'accept' and step ~= 'start_move' and reason_to_refuse()
if why then return refusal(why) end

local key, status, values = KEYS[FIRST_KEY], 'ok', nil
if step == 'update_counters' then
  status = once(update_counters)
elseif step == 'commit' then
  status = once(commit)
elseif step == 'get' or step == 'all' then
  local version = version_of(key)
  if not version then return refusal(lose()) end
  values = step == 'all' and call('HGETALL', key) or { call('HGET', key, next_argument()) or nil }
  if step == 'all' then values[#values + 1] = version end
elseif step == 'unmark' then
  if mark_of(FIRST_KEY) <= tonumber(next_argument()) then
    call('DEL', key)
    call('HDEL', meta, 'mark:' .. key)
  end
elseif step == 'journal' then
  values = { part(FIRST_KEY), part(FIRST_KEY + 1) }
elseif step == 'page' then
  status, values = page()
elseif step == 'has_dropped' then
  status = call('HGET', meta, 'dropped') and 'yes' or 'no'
elseif step == 'accept' then
  if moving then return refusal('moving') end
  status = accept()
elseif step == 'start_move' then
  status = start_move()
  if status ~= 'ok' then return refusal(status) end
elseif step == 'append' then
  status = once(append_all)
elseif step == 'finish_move' then
  if next_argument() == '1' then call('HSET', meta, 'dropped', 1) end
  call('HDEL', meta, 'mover')
  status = accept()
end
return { status, now, changes, identity, values or {} }
