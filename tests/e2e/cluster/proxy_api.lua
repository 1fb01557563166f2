-- SPDX-License-Identifier: MIT
-- Copyright (c) 2026 The memlane authors

-- As much of the Lua API of memcached's proxy as the generated routes use, for pools of one server.
-- route_models.py supplies exchange(port, request), which returns '' if the server is down.

mcp = {WAIT_ANY = 'any', CMD_ANY_STORAGE = 'storage'}
for name in ('mg ms md ma get gets gat gats set add delete touch'):gmatch('%S+') do
  mcp['CMD_' .. name:upper()] = name
end
for _, name in ipairs({'NOT_STORED', 'EXISTS', 'NOT_FOUND', 'CLIENT_ERROR'}) do
  mcp['MCMC_CODE_' .. name] = name
end

function mcp.backend_read_timeout() end
function mcp.backend(_, _, port) return port end
function mcp.pool(ports) return assert(#ports == 1 and ports[1]) end

function mcp.request(text)
  local line, value = text:match('^(.-)\r\n(.*)$')
  local r, words = {}, {}
  for word in line:gmatch('%S+') do words[#words + 1] = word end
  local function find(flag)
    for i = 3, #words do
      if words[i]:sub(1, 1) == flag then return i end
    end
  end
  function r:text() return table.concat(words, ' ') .. '\r\n' .. value end
  function r:command() return words[1] end
  function r:key() return words[words[1]:match('^gat') and 3 or 2] end
  function r:token(i, word) words[i] = word end
  function r:token_int(i) return tonumber(words[i]) end
  function r:has_flag(flag) return find(flag) ~= nil end
  function r:flag_set(flag, token) words[find(flag) or #words + 1] = flag .. token end
  function r:flag_token(flag) return r:has_flag(flag), find(flag) and words[find(flag)]:sub(2) end
  function r:flag_token_int(flag) return r:has_flag(flag), tonumber((select(2, r:flag_token(flag)))) end
  return r
end

local function response(text)
  local res = {text = text ~= '' and text or 'SERVER_ERROR backend failure\r\n'}
  local word = res.text:match('%S+')
  function res:ok() return not word:find('ERROR') end
  function res:line() end
  function res:code() return ({NS = 'NOT_STORED', EX = 'EXISTS', NF = 'NOT_FOUND'})[word] or word end
  return res
end

-- As in the proxy, a handle takes one request, and ignores any other.
local function context()
  local rctx, responses = {}, {}
  function rctx:enqueue_and_wait(r, port)
    responses[port] = responses[port] or response(exchange(port, r:text()))
    return responses[port]
  end
  function rctx:enqueue(r, ports)
    for _, port in ipairs(ports) do rctx:enqueue_and_wait(r, port) end
  end
  function rctx:wait_cond() end
  function rctx:res_any(port) return responses[port] end
  return rctx
end

function mcp.funcgen_new()
  local generator = {}
  function generator:new_handle(port) return port end
  function generator:ready(options) generator.f = options.f end
  return generator
end

function mcp.attach(_, generator)
  function route(text) return generator.f(context())(mcp.request(text)).text end
end
