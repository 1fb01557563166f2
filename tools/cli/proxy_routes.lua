local function ring(servers)
  local backends = {}
  for i, s in ipairs(servers) do
    backends[i] = mcp.backend(s[1] .. ':' .. s[2], s[1], s[2])
  end
  return mcp.pool(backends)
end

function mcp_config_pools()
  mcp.backend_read_timeout(timeout)
  local built = {}
  for name, replicas in pairs(pools) do
    built[name] = {}
    for i, servers in ipairs(replicas) do built[name][i] = ring(servers) end
  end
  return built
end

local function failed(res)
  return not res:ok() and res:code() ~= mcp.MCMC_CODE_CLIENT_ERROR
end

local function refused(res)
  local code = res:code()
  return code == mcp.MCMC_CODE_NOT_STORED or code == mcp.MCMC_CODE_EXISTS or
    code == mcp.MCMC_CODE_NOT_FOUND or code == mcp.MCMC_CODE_CLIENT_ERROR
end

local function delete_of(r)
  local command = r:command()
  local is_meta = command == mcp.CMD_MG or command == mcp.CMD_MS or command == mcp.CMD_MD or
    command == mcp.CMD_MA
  return mcp.request('md ' .. r:key() .. (is_meta and r:has_flag('b') and ' b' or '') .. '\r\n')
end

-- Returns the answer of the first replica that gives one, and that replica's number.
local function to_first(rctx, r, replicas)
  for number, handle in ipairs(replicas) do
    local res = rctx:enqueue_and_wait(r, handle)
    if not failed(res) or number == #replicas then return res, number end
  end
end

-- Returns the first replica's answer, unless one of them fails.
local function to_all(rctx, r, replicas)
  local worst
  rctx:enqueue(r, replicas)
  rctx:wait_cond(#replicas, mcp.WAIT_ANY)
  for _, handle in ipairs(replicas) do
    local res = rctx:res_any(handle)
    if not worst or failed(res) then worst = res end
  end
  return worst
end

-- Replicas hold different keys and CAS values, so a write that depends on the present value runs
-- on one of them, and the key is deleted from the rest. That is the replica that reads use, since
-- a fill (ms with C) belongs to the one that granted its lease.
local function to_first_and_delete(rctx, r, replicas)
  local res, number = to_first(rctx, r, replicas)
  if not refused(res) then
    for later = number + 1, #replicas do
      local deleted = rctx:enqueue_and_wait(delete_of(r), replicas[later])
      if failed(deleted) then res = deleted end
    end
  end
  return number == 1 and res or rctx:res_any(replicas[1])
end

local function delivery_of(r)
  local command = r:command()
  if command == mcp.CMD_GET or command == mcp.CMD_GETS then return to_first end
  if command == mcp.CMD_MG then return r:has_flag('T') and to_all or to_first end
  if command == mcp.CMD_MS or command == mcp.CMD_MD then
    local mode = select(2, r:flag_token('M')) or 'S'
    return (r:has_flag('C') or mode:upper() ~= 'S') and to_first_and_delete or to_all
  end
  local is_plain = command == mcp.CMD_SET or command == mcp.CMD_DELETE or
    command == mcp.CMD_TOUCH or command == mcp.CMD_GAT or command == mcp.CMD_GATS
  return is_plain and to_all or to_first_and_delete
end

local function shorter_ttl(ttl, limit)
  return (ttl and ttl ~= 0 and ttl < limit) and ttl or limit
end

-- What the gutter gets of a write that its server missed: a short-lived value, or a delete.
local function for_gutter(r, limit)
  local command = r:command()
  if command == mcp.CMD_MS then
    r:flag_set('T', shorter_ttl(select(2, r:flag_token_int('T')), limit))
  elseif command == mcp.CMD_SET or command == mcp.CMD_ADD then
    r:token(4, shorter_ttl(r:token_int(4), limit))
  elseif command ~= mcp.CMD_DELETE and command ~= mcp.CMD_MD then
    return delete_of(r)
  end
  return r
end

-- A write that a server missed is an error even if the gutter takes it, since the server may
-- return with the old value.
local function serve(rctx, r, route, handles)
  local deliver = delivery_of(r)
  local res = deliver(rctx, r, handles[route.pool])
  if not route.gutter or not failed(res) then return res end
  if deliver == to_first then return (to_first(rctx, r, handles[route.gutter])) end
  to_first(rctx, for_gutter(r, route.ttl), handles[route.gutter])
  return res
end

function mcp_config_routes(built)
  local generator, handles = mcp.funcgen_new(), {}
  for name, replicas in pairs(built) do
    handles[name] = {}
    for i, pool in ipairs(replicas) do handles[name][i] = generator:new_handle(pool) end
  end
  generator:ready({f = function(rctx)
    return function(r)
      local key = r:key()
      for _, route in ipairs(prefixes) do
        if key:sub(1, #route.prefix) == route.prefix then
          return serve(rctx, r, route, handles)
        end
      end
    end
  end})
  mcp.attach(mcp.CMD_ANY_STORAGE, generator)
end
