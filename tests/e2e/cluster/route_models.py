# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Stand-ins that run the output of `memlane routes` in front of real servers.

Debian has no mcrouter, and its memcached lacks the proxy. Each stand-in has route(request), which
returns the first line of the reply, with its value if it has one. Every ring has one server.
"""

import ctypes
import json
from pathlib import Path

from harness import Client


def exchange(port, request):
    """The server's reply, or "" if it is down."""
    try:
        with Client(("127.0.0.1", port)) as client:
            client.send(request)
            line = client.read_line().decode()
            has_value = line.startswith(("VA ", "VALUE ", "LVALUE "))
            return f"{line} {client.read_line().decode()}" if has_value else line
    except ConnectionError:
        return ""


class MemcachedProxy:
    """Runs the script in the Lua library, which comes with gnuplot."""

    def __init__(self, script):
        self.lua = lua = ctypes.CDLL("liblua5.4.so.0")
        lua.luaL_newstate.restype, lua.lua_tolstring.restype = ctypes.c_void_p, ctypes.c_char_p
        self.state = ctypes.c_void_p(lua.luaL_newstate())
        lua.luaL_openlibs(self.state)
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(self._exchange)
        lua.lua_pushcclosure(self.state, self._callback, 0)
        lua.lua_setglobal(self.state, b"exchange")
        for code in (Path(__file__).with_name("proxy_api.lua").read_text(), script,
                     "mcp_config_routes(mcp_config_pools())"):
            self._run(code)

    def close(self):
        self.lua.lua_close(self.state)

    def _text(self, index):
        return (self.lua.lua_tolstring(self.state, index, None) or b"").decode()

    def _exchange(self, _):
        self.lua.lua_pushstring(self.state, exchange(int(self._text(1)), self._text(2)).encode())
        return 1

    def _run(self, code):
        assert self.lua.luaL_loadstring(self.state, code.encode()) == 0, self._text(-1)
        assert self.lua.lua_pcallk(self.state, 0, 1, 0, None, None) == 0, self._text(-1)
        return self._text(-1)

    def route(self, request):
        return self._run(f"return route({json.dumps(request)})")


class Mcrouter:
    """Follows the routes as mcrouter's source does. A method has the name of its type of route."""

    def __init__(self, text):
        self.settings = json.loads("".join(line for line in text.splitlines()
                                           if not line.startswith("//")))

    def close(self):
        pass

    def route(self, request):
        return self._follow(self.settings["route"]["wildcard"], request)

    def _follow(self, route, request):
        return getattr(self, route["type"])(route, request)

    def PoolRoute(self, route, request):
        [server] = self.settings["pools"][route["pool"]]["servers"]
        is_spooled = request.startswith("delete") and route.get("asynclog", True)
        return (exchange(int(server.rpartition(":")[2]), request)
                or ("NOT_FOUND" if is_spooled else "SERVER_ERROR unavailable"))

    def ErrorRoute(self, route, _):
        return f"SERVER_ERROR {route['response']}"

    def OperationSelectorRoute(self, route, request):
        chosen = route["operation_policies"].get(request.split()[0], route["default_policy"])
        return self._follow(chosen, request)

    def AllSyncRoute(self, route, request):
        return max([self._follow(child, request) for child in route["children"]],
                   key=lambda reply: ("ERROR" in reply, reply.startswith("NOT_")))

    def FailoverRoute(self, route, request):
        for child in route["children"]:
            if "ERROR" not in (reply := self._follow(child, request)):
                break
        return reply

    def FailoverWithExptimeRoute(self, route, request):
        if "ERROR" not in (reply := self._follow(route["normal"], request)):
            return reply
        words = request.split(" ")
        if words[0] in ("set", "add", "replace"):
            words[3] = str(min(int(words[3]) or 2**31, route["failover_exptime"]))
        return self._follow(route["failover"], " ".join(words))
