# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

import contextlib

import pytest

pytest.register_assert_rewrite("e2e.migration.application", "e2e.migration.copying")
from e2e.migration.copying import Interceptor  # noqa: E402
from e2e.router.conftest import fleet  # noqa: E402, F401


@pytest.fixture
def old_and_new(fleet):  # noqa: F811
    """An empty memcached and an empty memlane."""
    return fleet.start(["memcached", "memlane"], layout="").servers


@pytest.fixture
def intercept():
    """intercept(server) is an Interceptor in front of it."""
    with contextlib.ExitStack() as cleanups:
        yield lambda server: cleanups.enter_context(Interceptor(server))
