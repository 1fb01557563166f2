# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

import pytest
from watched import Watched


@pytest.fixture
def watched(start_memlane, spawn, store_path):
    return Watched(start_memlane, spawn, store_path)
