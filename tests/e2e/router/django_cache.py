# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Django's cache backends, as an application's settings would choose them."""

from django.conf import settings
from django.core.cache.backends import memcached

BACKENDS = {"pymemcache": memcached.PyMemcacheCache, "pylibmc": memcached.PyLibMCCache}


def open_cache(backend, server):
    """Django writes the key `name` as `:1:name`."""
    if not settings.configured:
        settings.configure()
    return BACKENDS[backend](server.endpoint, {})
