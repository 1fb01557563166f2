# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The fuzzers of the two planes."""

import pytest
from harness.fuzzing import run_fuzzer
from seeds import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_fuzzer_finds_nothing(target, store_path):
    name, seeds, longest_bytes = TARGETS[target]
    run_fuzzer(f"tests/fuzz/{name}", seeds, longest_bytes, store_path.parent)
