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
  return not res:ok() and (res:line() or 'SERVER_ERROR'):find('ERROR')
end

local function to_one(rctx, r, replicas)
  local res
  for _, handle in ipairs(replicas) do
    res = rctx:enqueue_and_wait(r, handle)
    if not failed(res) then break end
  end
  return res
end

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

local function serve(rctx, r, route, handles)
  local command = r:command()
  local reads = command == mcp.CMD_GET or command == mcp.CMD_GETS or
    command == mcp.CMD_MG or (command == mcp.CMD_MS and r:has_flag('C'))
  local res = (reads and to_one or to_all)(rctx, r, handles[route.pool])
  if not route.gutter or not failed(res) then return res end
  if command == mcp.CMD_MS and select(2, r:flag_token('T')) ~= 'T-1' then
    r:flag_set('T', route.ttl)
  elseif command == mcp.CMD_SET or command == mcp.CMD_ADD then
    r:token(4, route.ttl)
  end
  local spare = to_one(rctx, r, handles[route.gutter])
  return reads and spare or res -- a write that its server missed is an error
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
