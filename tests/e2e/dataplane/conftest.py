# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

import pytest

from harness.appliance import Appliance
from harness.namespaces import Link, Namespace


@pytest.fixture
def link(as_root, request):
    """An indirect parameter gives the number of queues."""
    with Link(getattr(request, "param", 1)) as made:
        yield made


@pytest.fixture
def appliance(link, store_path, spawn):
    """Nothing runs on it yet."""
    return Appliance(link, spawn, store_path)


@pytest.fixture
def host(as_root):
    """A namespace that stands in for the host, so that a sandbox is made inside it."""
    with Namespace() as namespace:
        yield namespace
