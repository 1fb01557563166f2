# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A sparse copy of a store on a full tmpfs, where to touch a hole is a SIGBUS."""


import pytest
from harness import program, run

COPY_AND_RUN = """
    mount -t tmpfs -o size=$1 none . && cd "$PWD" && cp --sparse=always "$2" copy &&
    shift 2 && exec "$@"
"""
OPENERS = {
    "fsck": ("memlane", "fsck copy", 2),
    "control": ("memlane-control", "--store copy -m 8", 1),
    "dataplane": ("memlane-dataplane",
                  "--store copy --cores 0 --vdev net_null0 --address 192.0.2.1/24", 1),
}

pytestmark = pytest.mark.root


@pytest.fixture
def run_on_copy(start_memlane, store_path, tmp_path):
    start_memlane("--store", store_path, "-m", 8).stop()

    def run_it(room, name, flags, status):
        return run("unshare", "--mount", "--net", "sh", "-c", COPY_AND_RUN, "sh", room, store_path,
                   program(name), *flags.split(), status=status, cwd=tmp_path)
    return run_it


@pytest.mark.parametrize("opener", OPENERS)
def test_holes_that_cannot_be_filled_are_an_error(run_on_copy, opener):
    assert "cannot fill the holes" in run_on_copy("32k", *OPENERS[opener]).stderr


def test_holes_are_no_damage(run_on_copy):
    assert run_on_copy("8m", "memlane", "fsck copy", 0).stdout.endswith("\nsound\n")
