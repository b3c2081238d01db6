-- Takes one worker's report on one bucket, and admits those of its calls whose turn it is.
--
-- A report states all that the worker holds and who is next, and replaces its last one. So it also
-- frees and renews slots, and repairs whatever a lost reply or a flush left behind.
--
-- KEYS[1]  the bucket
-- ARGV[1]  the report, as JSON (report.rs)
-- ARGV[2]  the prefix of the workers' channels
-- ARGV[3]  the bucket's name in messages on those channels
--
-- Times are in seconds, and in microseconds where they leave the script.

-- These mirror pace.rs, concurrency.rs and dispatcher.rs, which give the reasons.
local TARGET, SLACK, MAX_CREDIT = 0.97, 0.015, 0.5
local WEIGHT, HEADROOM, FIRST_HOLD, MIN_HOLD = 0.3, 2, 3, 1
local MIN_FACTOR, RECOVERY = 0.1, 0.05
local MEMORY = 30 * 60

-- A worker with waiters reports several times in this long, or it is passed over.
local PATIENCE = 1

-- The run that stands for live requests, which go ahead of all others.
local LIVE = 'ffffffff-ffff-ffff-ffff-ffffffffffff'

local report = cjson.decode(ARGV[1])
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6

-- MessagePack, because cjson rounds to 14 digits.
local stored = redis.call('GET', KEYS[1])
local bucket = stored and cmsgpack.unpack(stored) or {
  workers = {},
  requests = { balance = 0, credit = 0, refilled = now },
  tokens = { balance = 0, credit = 0, refilled = now },
  back_off_until = 0,
  factor = 1,
  mean_hold = FIRST_HOLD,
}

local function lowest(a, b)
  return a and b and math.min(a, b) or a or b
end

local function micros(seconds)
  return math.ceil(math.min(math.max(seconds, 0), MEMORY) * 1e6)
end

-- Who uses the bucket ----------------------------------------------------------------------------

-- Of each of its lines, other workers need to know only the first waiter.
local own_lines = {}
for i, line in ipairs(report.lines) do
  local first = line.calls[1]
  own_lines[i] = {
    run = line.run,
    turn = line.rested and now - line.rested or 0,
    left = line.waiting,
    since = now - first.waited,
    tokens = first.tokens,
  }
end
bucket.workers[report.worker] = report.limits and {
  seen = now,
  lease = report.lease,
  limits = report.limits,
  held = report.held,
  lines = own_lines,
}

local limits, workers = {}, 0
local held, held_by_run, last_turns, lines = 0, {}, {}, {}
for name, worker in pairs(bucket.workers) do
  if now > worker.seen + worker.lease then
    bucket.workers[name] = nil
  else
    workers = workers + 1
    for limit, value in pairs(worker.limits) do
      limits[limit] = lowest(limits[limit], value)
    end
    for run, count in pairs(worker.held) do
      held, held_by_run[run] = held + count, (held_by_run[run] or 0) + count
    end
    for i, stored in ipairs(worker.lines) do
      last_turns[stored.run] = math.max(last_turns[stored.run] or 0, stored.turn)
      if stored.left > 0 and now <= worker.seen + PATIENCE then
        lines[#lines + 1] = {
          worker = name,
          stored = stored,
          calls = name == report.worker and report.lines[i].calls or {},
          served = 0,
          left = stored.left,
          since = stored.since,
          tokens = stored.tokens,
        }
      end
    end
  end
end

-- Pace -------------------------------------------------------------------------------------------

-- A call of any size may start once the earlier ones are paid off. `set_aside` counts the calls
-- that are due but that only their own worker can start; it is never stored.
local function pace(account, per_minute)
  local rate = per_minute and TARGET * per_minute / 60
  local set_aside = 0
  if rate then
    local earned = rate * math.max(now - account.refilled, 0)
    account.balance = math.min(account.balance + earned, rate * SLACK + account.credit)
    account.refilled = now
  end
  return {
    wait = function()
      return rate and (set_aside - account.balance) / rate or 0
    end,
    charge = function(amount)
      if rate then
        account.balance = math.min(account.balance - amount, rate * MAX_CREDIT)
        account.credit = math.max(math.min(account.credit - amount, account.balance), 0)
      end
    end,
    set_aside = function(amount)
      set_aside = set_aside + amount
    end,
  }
end

local requests = pace(bucket.requests, limits.rpm)
local tokens = pace(bucket.tokens, limits.tpm)

-- Concurrency ------------------------------------------------------------------------------------

local function slots(estimate)
  local by_tokens = limits.tpm and limits.tpm / math.max(bucket.mean_tokens or estimate, 1)
  local per_minute = lowest(limits.rpm, by_tokens)
  local hold = math.max(bucket.mean_hold, MIN_HOLD)
  local wanted = per_minute and math.ceil(HEADROOM * per_minute / 60 * hold) or limits.concurrency
  return math.max(math.min(math.floor(wanted * bucket.factor + 0.5), limits.concurrency), 1)
end

local function blend(mean, newest)
  return mean + WEIGHT * (newest - mean)
end

for _, feedback in ipairs(report.feedback) do
  if feedback.kind == 'answered' then
    tokens.charge(feedback.tokens - feedback.estimate)
    bucket.mean_tokens = blend(bucket.mean_tokens or feedback.tokens, feedback.tokens)
    bucket.factor = math.min(bucket.factor + RECOVERY, 1)
  elseif feedback.kind == 'throttled' then
    bucket.back_off_until = math.max(bucket.back_off_until, now + feedback.wait)
    bucket.factor = math.max(bucket.factor / 2, MIN_FACTOR)
  elseif feedback.kind == 'freed' then
    bucket.mean_hold = blend(bucket.mean_hold, feedback.held)
  elseif feedback.kind == 'unused' then
    tokens.charge(-feedback.estimate)
  end
end

-- Admission --------------------------------------------------------------------------------------

-- The longest waiter of the run that holds the fewest slots, and then has waited longest (line.rs).
local function next_line()
  local best, fewest, earliest
  for _, line in ipairs(lines) do
    if line.left > 0 then
      local count, since = held_by_run[line.stored.run] or 0, last_turns[line.stored.run]
      since = since > line.since and since or line.since
      count = line.stored.run == LIVE and -1 or count
      if not best or count < fewest or count == fewest
        and (since < earliest or since == earliest and line.since < best.since)
      then
        best, fewest, earliest = line, count, since
      end
    end
  end
  return best
end

local admitted = {} -- the run of each call that may start
local turns = {} -- for a worker, how long until it should report again

for line in next_line do
  if held >= slots(line.tokens) then
    break
  end
  local wait = math.max(bucket.back_off_until - now, requests.wait(), tokens.wait())
  if wait > 0 then
    turns[line.worker] = turns[line.worker] or wait
    break
  end

  local stored, run = line.stored, line.stored.run
  local is_own = line.calls[line.served + 1] ~= nil
  if is_own then
    requests.charge(1)
    tokens.charge(line.tokens)
    admitted[#admitted + 1] = run
  else
    requests.set_aside(1)
    tokens.set_aside(line.tokens)
    turns[line.worker] = 0
  end
  held, held_by_run[run], last_turns[run] = held + 1, (held_by_run[run] or 0) + 1, now

  -- A waiter that the report does not describe counts as new, and as large as the one before it.
  line.served, line.left = line.served + 1, line.left - 1
  local call = line.calls[line.served + 1]
  line.since, line.tokens = call and now - call.waited or now, call and call.tokens or line.tokens
  if is_own then
    report.held[run], stored.turn = (report.held[run] or 0) + 1, now
    stored.left, stored.since, stored.tokens = line.left, line.since, line.tokens
  end
end

-- The runs that it left out get their places with its next report.
if report.is_partial and #admitted == #own_lines then
  turns[report.worker] = turns[report.worker] or 0
end

redis.call('SET', KEYS[1], cmsgpack.pack(bucket), 'EX', MEMORY)

for worker, wait in pairs(turns) do
  if worker ~= report.worker then
    redis.call('PUBLISH', ARGV[2] .. worker, string.format('%s %d', ARGV[3], micros(wait)))
  end
end

local turn = turns[report.worker]
return { admitted, turn and micros(turn) or false, micros(bucket.back_off_until - now), workers }
