# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Files and programs written for a release work unchanged. make-archive saves a release's.

Released stores are opened in e2e/store/test_format.py, and sync positions in e2e/sync.
"""

import tarfile
from pathlib import Path

import pytest
from harness import program, run

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name.partition(".")[0])
def release(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "release")
    return tmp_path / "release"


def test_there_is_a_release_to_test():
    assert ARCHIVES


@pytest.mark.parametrize("name, sections", {
    "memlane.conf": {"memlane": ["listen = 127.0.0.1", "port = 11211", "memory-limit = 64m",
                                 "store = /dev/shm/memlane", "cold-after = 1m", "metrics = 11280"]},
    "pools.conf": {
        "memlane": ["memory-limit = 4g", "listen = 10.0.0.5", "udp-port = 11211"],
        "pool sessions": ["prefix = sess_", "prefix = login:", f"share = {4 * 2 ** 30 // 10}b",
                          "when-full = refuse", "require-ttl = yes", "max-ttl = 1d"],
        "pool pages": ["prefix = page:", "share = 1g", "when-full = evict"],
        "pool wildcard": ["max-value = 512k", "max-value-action = warn"]},
}.items())
def test_a_configuration_file_means_what_it_meant(release, name, sections):
    printed = run(program("memlane-control"), "--config", release / name, "--check-config").stdout
    for section, lines in sections.items():
        in_force = printed.partition(f"[{section}]\n")[2].partition("\n[")[0].splitlines()
        assert set(lines) <= set(in_force)


def test_a_cluster_file_puts_each_key_where_it_was(release):
    then = (release / "cluster.ini.located").read_text()
    keys = dict.fromkeys(line.split()[0] for line in then.splitlines())
    assert len(keys) == 300
    assert run(program("memlane"), "locate", "--cluster", release / "cluster.ini",
               *keys).stdout == then


@pytest.mark.parametrize("header", ["released", "present"])
def test_a_library_program_runs(release, server, header):
    """With the released header, it stands for a binary that was built then."""
    prefix = Path(program("memlane")).parents[1]
    [library] = prefix.glob("lib*/**/libmemlane.so.0")

    def example(name, *arguments):
        run("cc", "-std=c99", "-Wall", "-Werror", release / f"{name}.c", library, "-I",
            release if header == "released" else prefix / "include", "-o", release / name)
        return run(release / name, *arguments, env={"LD_LIBRARY_PATH": library.parent}).stdout
    cluster = release / "one-server.ini"
    cluster.write_text(f"[pool]\nservers = {server.endpoint}\n[client]\nudp-timeout-ms = 1900")
    assert example("hello", server.endpoint) == f"hello from {server.endpoint}\n"
    assert example("look_aside", cluster).splitlines() == [
        "Ada from the database", "Ada from the cache", "Grace from the database"]
    assert example("event_loop", cluster, "greeting", "user:7").endswith("4 keys in 2 rounds\n")
