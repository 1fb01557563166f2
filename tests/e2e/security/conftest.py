# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

import pytest

from harness.certificates import Certificates


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))
