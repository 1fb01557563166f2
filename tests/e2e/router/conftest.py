# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

import pytest

pytest.register_assert_rewrite("e2e.router.fleet")
from e2e.router.fleet import Fleet  # noqa: E402


@pytest.fixture
def fleet(store_path, start_memlane, start_memcached, start_router, tmp_path):
    """Nothing runs in it yet."""
    made = Fleet(dict(memlane=start_memlane, memcached=start_memcached, router=start_router),
                 tmp_path, store_path)
    yield made
    made.finish()
