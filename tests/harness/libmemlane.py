# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""libmemlane's public interface through ctypes.

The first release's layouts stay in use, since a later library must still pass with them. A request
or a batch has the present layout only if it sets a field that was added since.
"""

import contextlib
import ctypes as c
import functools
from types import SimpleNamespace

from harness import built_program

GET, FETCH, SET, ADD, DELETE, MARK, UNMARK, FLUSH = range(8)
ALLOW_STALE, WITH_DETAILS, OVER_TCP, SKIP_LOCAL, WHOLE_REGION, DIRECT = (1 << n for n in range(6))
(CAS, REPLACE, APPEND, PREPEND, INCR, DECR, TOUCH, GAT, META, LEASE, FILL, RELEASE,
 FLUSH_ALL, FLUSH_PREFIX) = range(8, 22)
WITH_CAS, AS_STORED, ANY_KEY, EXPTIME = (1 << n for n in range(6, 10))
NO_CAS = 2 ** 64 - 1
STATUSES = ("ok", "miss", "lost", "refused", "queued", "unavailable", "timed out", "server error",
            "unsupported", "callback failed", "invalid", "no memory", "pending", "not numeric")
SOURCES = ("nowhere", "pool", "gutter", "fallback", "warm", "local", "loader")
MODES = ("serving", "cold", "drained")

HANDLE, TEXT, SIZE, U32, U64 = c.c_void_p, c.c_char_p, c.c_size_t, c.c_uint32, c.c_uint64


def _structure(name, /, **fields):
    return type(name, (c.Structure,), {"_fields_": list(fields.items())})


def _extended(first, /, **fields):
    return _structure(f"Present{first.__name__}", **dict(first._fields_), **fields)


ServerInfo = _structure("ServerInfo", index=SIZE, name=TEXT, region=TEXT, is_router=c.c_bool)
SERVER = c.POINTER(ServerInfo)
Result = _structure("Result", status=c.c_int, source=c.c_int, key=TEXT, key_length=SIZE,
                    value=HANDLE, value_length=SIZE, flags=U64, version=U64, ttl_s=U32,
                    stale=c.c_bool, server=SERVER, message=TEXT, context=HANDLE)
Load = _structure("Load", key=TEXT, key_length=SIZE, from_master=c.c_bool, context=HANDLE,
                  flags=U64, version=U64, ttl_s=U32)
THEN = c.CFUNCTYPE(None, HANDLE, c.POINTER(Result))
LOADER = c.CFUNCTYPE(None, HANDLE, c.POINTER(c.POINTER(Load)), SIZE)
DONE = c.CFUNCTYPE(None, HANDLE, HANDLE)
WRITER = c.CFUNCTYPE(c.c_bool, HANDLE)
Request = _structure("Request", size=SIZE, verb=c.c_int, options=U32, key=TEXT, key_length=SIZE,
                     value=TEXT, value_length=SIZE, flags=U64, version=U64, ttl_s=U32,
                     holdoff_s=U32, server=SERVER, then=THEN, context=HANDLE)
ClientOptions = _structure("ClientOptions", size=SIZE, cluster=TEXT, address=TEXT,
                           settings=c.POINTER(TEXT))
BatchOptions = _structure("BatchOptions", size=SIZE, timeout_ms=U32, loader=LOADER, done=DONE,
                          context=HANDLE)

PresentRequest = _extended(Request, cas=U64, lease_server=SERVER, delta=U64, meta=TEXT)
PresentResult = _extended(Result, cas=U64, number=U64, won_lease=c.c_bool, lease_is_taken=c.c_bool,
                          reply=TEXT, reply_length=SIZE)
PresentBatchOptions = _extended(BatchOptions, value_limit_bytes=SIZE)

RETURNS = dict(config_load=HANDLE, config_of_servers=HANDLE, config_server=SERVER,
               config_owners=SIZE, client_open=HANDLE, client_server_is_up=c.c_bool,
               client_counter=U64, counter_name=TEXT, batch_new=HANDLE, batch_count=SIZE,
               batch_rounds=SIZE, batch_result=c.POINTER(Result), config_use_spool=c.c_bool,
               client_server_counter=U64, server_counter_name=TEXT)


@functools.cache
def library():
    return c.CDLL(built_program("tools/libmemlane/libmemlane.so"))


def call(name, *arguments):
    function = getattr(library(), f"memlane_{name}")
    function.restype = RETURNS.get(name, c.c_int)
    return function(*arguments)


class Refused(Exception):
    """A config or a client could not be made."""


def _make(name, *arguments):
    error = c.create_string_buffer(512)
    handle = call(name, *arguments, error)
    if not handle:
        raise Refused(error.value.decode())
    return HANDLE(handle)


def _bytes(text):
    return text.encode() if isinstance(text, str) else text


def request(verb, key=None, value=b"", **fields):
    layout = Request if all(hasattr(Request, name) for name in fields) else PresentRequest
    return layout(c.sizeof(layout), verb, key=_bytes(key), value=_bytes(value),
                  value_length=len(_bytes(value)), **fields)


def copy_result(result):
    present = PresentResult.from_address(c.addressof(result))
    return SimpleNamespace(
        status=STATUSES[result.status], source=SOURCES[result.source], key=result.key.decode(),
        value=c.string_at(result.value, result.value_length) if result.value else None,
        flags=result.flags, version=result.version, ttl_s=result.ttl_s, stale=result.stale,
        server=result.server[0].name.decode() if result.server else None,
        message=result.message.decode(), cas=present.cas, number=present.number,
        won_lease=present.won_lease, lease_is_taken=present.lease_is_taken,
        reply=present.reply if present.reply_length else None)


def answer(load, value):
    """Bytes are a row, None is no row, and False is a failure."""
    if value is None or value is False:
        call("load_absent" if value is None else "load_failed", c.byref(load))
    else:
        call("load_found", c.byref(load), _bytes(value), SIZE(len(_bytes(value))))


class Config(contextlib.ExitStack):
    def __init__(self, path=None, servers=None, spool=None):
        super().__init__()
        self.handle = (_make("config_load", bytes(path)) if path
                       else _make("config_of_servers", servers.encode()))
        self.callback(call, "config_free", self.handle)
        error = c.create_string_buffer(512)
        if spool and not call("config_use_spool", self.handle, bytes(spool), error):
            self.close()
            raise Refused(error.value.decode())

    def server(self, name):
        servers = (call("config_server", self.handle, SIZE(index))
                   for index in range(call("config_server_count", self.handle)))
        return next(server for server in servers if server[0].name.decode() == name)

    def owners(self, key, verb=GET, cluster=None, **fields):
        found = (SERVER * 64)()
        count = call("config_owners", self.handle, _bytes(cluster),
                     c.byref(request(verb, key, **fields)), found, SIZE(64))
        return [server[0].name.decode() for server in found[:count]]


class Batch:
    """`loader` gets a list of loads, and answers each with answer()."""

    def __init__(self, client, requests=(), loader=None, done=None, timeout_ms=0, **added):
        layout = PresentBatchOptions if added else BatchOptions
        self.options = layout(c.sizeof(layout), timeout_ms, **added)
        if loader:
            self.options.loader = LOADER(
                lambda _, loads, count: loader([load[0] for load in loads[:count]]))
        if done:
            self.options.done = DONE(lambda *_: done())
        self.handle = HANDLE(call("batch_new", client.handle, c.byref(self.options)))
        for one in requests:
            assert self.add(one) == "ok"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        call("batch_free", self.handle)

    def add(self, one):
        return STATUSES[call("batch_add", self.handle, c.byref(one))]

    def run(self):
        return STATUSES[call("batch_run", self.handle)]

    def start(self):
        assert call("batch_start", self.handle) == 0

    @property
    def rounds(self):
        return call("batch_rounds", self.handle)

    @property
    def results(self):
        return [copy_result(call("batch_result", self.handle, SIZE(index))[0])
                for index in range(call("batch_count", self.handle))]


class Client:
    """Keyword arguments are settings, with _ for -."""

    def __init__(self, config, cluster=None, address=None, **settings):
        self.config = config
        texts = [f"{name.replace('_', '-')}={value}".encode() for name, value in settings.items()]
        options = ClientOptions(c.sizeof(ClientOptions), _bytes(cluster), _bytes(address),
                                (TEXT * (len(texts) + 1))(*texts))
        self.handle = _make("client_open", config.handle, c.byref(options))
        config.callback(call, "client_close", self.handle)

    def __getitem__(self, counter):
        names = (call("counter_name", SIZE(index)) for index in range(100))
        assert counter.encode() in names
        return call("client_counter", self.handle, counter.encode())

    def counter_of(self, server, counter):
        names = (call("server_counter_name", SIZE(index)) for index in range(100))
        assert counter.encode() in names
        return call("client_server_counter", self.handle, self.config.server(str(server)),
                    counter.encode())

    def close(self):
        """Closes its config too, and any other client of that."""
        self.config.close()

    def run(self, requests, **options):
        with Batch(self, requests, **options) as batch:
            batch.run()
            return batch.results

    def do(self, verb, key=None, value=b"", **fields):
        result = c.POINTER(Result)()
        call("call", self.handle, c.byref(request(verb, key, value, **fields)), c.byref(result))
        return copy_result(result[0])

    def get(self, key, **fields):
        return self.do(GET, key, **fields)

    def set(self, key, value, **fields):
        return self.do(SET, key, value, **fields).status

    def delete(self, key, **fields):
        return self.do(DELETE, key, **fields).status

    def get_many(self, keys, **fields):
        return self.run(request(GET, key, **fields) for key in keys)

    def set_many(self, values, **fields):
        results = self.run(request(SET, key, value, **fields) for key, value in values.items())
        assert {result.status for result in results} == {"ok"}

    def fetch_many(self, keys, read_row, **fields):
        """`read_row` gets one load and returns its answer."""
        return self.run((request(FETCH, key, **fields) for key in keys),
                        loader=lambda loads: [answer(load, read_row(load)) for load in loads])

    def fetch(self, key, read_row, **fields):
        return self.fetch_many([key], read_row, **fields)[0]

    def update(self, key, write):
        keys = (TEXT * 1)(key.encode())
        return STATUSES[call("update", self.handle, keys, SIZE(1),
                             WRITER(lambda _: write() is not False), None)]

    def process(self, wait_ms=0):
        call("client_process", self.handle, wait_ms)

    def settle(self, timeout_ms=20000):
        return STATUSES[call("client_settle", self.handle, timeout_ms)]

    def is_up(self, name):
        self.process()
        return call("client_server_is_up", self.handle, self.config.server(name))

    def set_mode(self, cluster, mode):
        return STATUSES[call("client_set_mode", self.handle, cluster.encode(), MODES.index(mode))]
