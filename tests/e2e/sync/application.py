# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""An application that reads and writes app.users through libmemlane.

A test that uses it cannot be marked `sanitized`: Python cannot load a library built with ASan.
"""

import contextlib
import ctypes
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_char_p, c_int, c_size_t, c_void_p

from harness import built_program

from .databases import ERRORS, query


class Load(ctypes.Structure):
    _fields_ = [("key", c_char_p), ("key_length", c_size_t), ("from_master", c_bool)]


class Result(ctypes.Structure):
    _fields_ = [("status", c_int), ("source", c_int), ("key", c_char_p),
                ("key_length", c_size_t), ("value", c_char_p)]


class ClientOptions(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("cluster", c_char_p), ("address", c_char_p),
                ("settings", c_void_p)]


class Application:
    """It writes to `primary`, and reads `local` unless a remote marker says otherwise."""

    def __init__(self, region, primary, local=None, cluster="c0"):
        self.primary, self.local = primary.connect(), (local or primary).connect()
        library = self.library = ctypes.CDLL(built_program("tools/libmemlane/libmemlane.so"))
        library.memlane_config_load.restype = library.memlane_client_open.restype = c_void_p
        self.config = c_void_p(library.memlane_config_load(bytes(region.cluster_path), None))
        options = ClientOptions(ctypes.sizeof(ClientOptions), cluster.encode())
        self.client = c_void_p(library.memlane_client_open(self.config, byref(options), None))
        assert self.client
        self.master_reads = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.library.memlane_client_close(self.client)
        self.library.memlane_config_free(self.config)
        for session in self.primary, self.local:
            with contextlib.suppress(*ERRORS):
                session.close()

    def _load(self, _context, loads, _count):
        load = loads[0].contents
        self.master_reads += load.from_master
        try:
            rows = query(self.primary if load.from_master else self.local,
                         f"SELECT name FROM app.users WHERE id = {int(load.key[5:])}")
        except ERRORS:
            self.library.memlane_load_failed(loads[0])
            return
        if rows:
            name = rows[0][0].encode()
            self.library.memlane_load_found(loads[0], name, c_size_t(len(name)))
        else:
            self.library.memlane_load_absent(loads[0])

    def read(self, number):
        loader = CFUNCTYPE(None, c_void_p, POINTER(POINTER(Load)), c_size_t)(self._load)
        result = POINTER(Result)()
        self.library.memlane_fetch(self.client, byref(c_char_p(b"user:%d" % number)), c_size_t(1),
                                   loader, None, byref(result))
        return result.contents.value

    def rename(self, number, name):
        """Writes, and deletes the key in its own cluster only."""
        def write(_context):
            query(self.primary, f"UPDATE app.users SET name = '{name}' WHERE id = {number} "
                                f"/* memlane:marked user:{number} */")
            return True
        return self.library.memlane_update(self.client, byref(c_char_p(b"user:%d" % number)),
                                           c_size_t(1), CFUNCTYPE(c_bool, c_void_p)(write), None)
