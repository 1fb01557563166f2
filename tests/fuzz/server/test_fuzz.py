# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A short seeded run of each libFuzzer target, or with $MEMLANE_FUZZ_SECONDS a long random one."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import built_program
from seeds import TARGETS

SHORT_SECONDS = 10


@pytest.mark.parametrize("target", TARGETS)
def test_fuzzer_finds_nothing(target, tmp_path, store_path):
    name, seeds, longest_bytes = TARGETS[target]
    fuzzer = Path(built_program(f"tests/fuzz/{name}"))
    for number, seed in enumerate(seeds):
        (tmp_path / f"seed-{number}").write_bytes(seed)
    long_seconds = int(os.environ.get("MEMLANE_FUZZ_SECONDS", 0))
    seconds = long_seconds or SHORT_SECONDS
    result = subprocess.run(
        [fuzzer, f"-seed={0 if long_seconds else 1}", f"-max_total_time={seconds}",
         f"-max_len={longest_bytes}", "-timeout=30", f"-artifact_prefix={fuzzer.parent}/{target}-",
         tmp_path],
        cwd=store_path.parent, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE,
        errors="backslashreplace", timeout=seconds + 300)
    if result.returncode != 0:
        pytest.fail(f"{fuzzer} FILE plays this again:\n{result.stderr[-8000:]}", pytrace=False)
    runs, edges = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", result.stderr).groups()
    print(f"{target}: {runs} inputs in {seconds} s reached {edges} edges")
    assert int(runs) > len(seeds)
