# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A short seeded run of a libFuzzer target, or with $MEMLANE_FUZZ_SECONDS a long random one."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from .environment import built_program

SHORT_SECONDS = 5


def run_fuzzer(program_path, seeds, longest_bytes, directory):
    """Runs the program at that path of the build, in `directory`, starting from `seeds`."""
    fuzzer = Path(built_program(program_path))
    corpus = Path(directory, "corpus")
    corpus.mkdir()
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    long_seconds = int(os.environ.get("MEMLANE_FUZZ_SECONDS", 0))
    seconds = long_seconds or SHORT_SECONDS
    result = subprocess.run(
        [fuzzer, f"-seed={0 if long_seconds else 1}", f"-max_total_time={seconds}",
         f"-max_len={longest_bytes}", "-timeout=30", f"-artifact_prefix={fuzzer}-", corpus],
        cwd=directory, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE,
        errors="backslashreplace", timeout=seconds + 300)
    if result.returncode != 0:
        pytest.fail(f"{fuzzer} FILE plays this again:\n{result.stderr[-8000:]}", pytrace=False)
    runs, edges = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", result.stderr).groups()
    print(f"{fuzzer.name}: {runs} inputs in {seconds} s reached {edges} edges")
    assert int(runs) > len(seeds)
