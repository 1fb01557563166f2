# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What is installed: the header, the library, and examples that build on them alone."""

import ctypes
import os
import re
from pathlib import Path

import pytest

from harness.libmemlane import (GET, SIZE, Batch, Client, Config, PresentRequest, Refused, Request,
                                call, request)
from harness import ROOT, program, run

EXAMPLES = ROOT / "tools/libmemlane/examples"


@pytest.fixture
def prefix():
    return Path(program("memlane")).parents[1]


@pytest.fixture
def compile_with_pkg_config(prefix, tmp_path):
    [description] = prefix.glob("lib*/**/pkgconfig/memlane.pc")
    flags = run("pkg-config", "--cflags", "--libs", "memlane",
                env={**os.environ, "PKG_CONFIG_PATH": str(description.parent)}).stdout.split()

    def build(source, compiler=("cc", "-std=c99")):
        run(*compiler, "-Wall", "-Wextra", "-Wpedantic", "-Werror", source, *flags,
            "-o", tmp_path / source.stem)
        return lambda *words: run(tmp_path / source.stem, *words,
                                  env={"LD_LIBRARY_PATH": str(description.parents[1])})
    return build


def test_the_examples_build_with_pkg_config_alone_and_run(compile_with_pkg_config, server,
                                                          cluster_file):
    path = cluster_file(f"[pool]\nservers = {server.endpoint}\n[client]\nudp-timeout-ms = 1900")
    hello, look_aside, event_loop = (compile_with_pkg_config(EXAMPLES / f"{name}.c")
                                     for name in ("hello", "look_aside", "event_loop"))
    assert hello(server.endpoint).stdout == f"hello from {server.endpoint}\n"
    assert look_aside(path).stdout.splitlines() == [
        "Ada from the database", "Ada from the cache", "Grace from the database"]
    assert event_loop(path, "greeting", "user:7").stdout.endswith("4 keys in 2 rounds\n")


def test_the_header_serves_cplusplus(compile_with_pkg_config, tmp_path):
    source = tmp_path / "user.cc"
    source.write_text("#include <memlane.h>\nint main() { return !memlane_version(); }\n")
    compile_with_pkg_config(source, ("clang", "-x", "c++", "-nostdlib++"))()


def test_the_library_exports_its_header_and_nothing_else(prefix):
    [library] = prefix.glob("lib*/**/libmemlane.so")

    def symbols(kind):
        listing = run("nm", "--dynamic", "--just-symbols", kind, library).stdout
        return {line.partition("@")[0] for line in listing.split()}
    declarations = re.sub(r"//.*|typedef.*", "", (prefix / "include/memlane.h").read_text())
    assert symbols("--defined-only") - {"MEMLANE_0.1"} == set(
        re.findall(r"(memlane_\w+)\(", declarations))
    assert not symbols("--undefined-only") & {
        "signal", "sigaction", "exit", "_exit", "pthread_create", "printf", "puts", "stdout",
        "ini_max_line"}


def test_structures_from_other_releases_are_taken_or_refused(cleanups):
    class Later(ctypes.Structure):
        _fields_ = [("request", PresentRequest), ("added", ctypes.c_uint64)]

    def added(size, field=0):
        later = Later(request(GET, "key", cas=0), field)
        later.request.size = size
        return batch.add(later)
    client = Client(cleanups.enter_context(Config(servers="127.0.0.1")))
    with Batch(client) as batch:
        assert added(Request.value.offset, 1) == added(ctypes.sizeof(Later)) == "ok"
        assert added(ctypes.sizeof(Later), 1) == added(0) == "invalid"
        assert batch.add(request(GET, "key", options=1 << 20)) == "invalid"
        assert batch.add(request(99, "key")) == "invalid"


def test_only_a_clients_own_servers_are_up(cleanups):
    own, other = (cleanups.enter_context(Config(servers="127.0.0.1")) for _ in range(2))
    servers = (own.server("127.0.0.1:11211"), other.server("127.0.0.1:11211"), None)
    client = Client(own)
    assert [call("client_server_is_up", client.handle, server) for server in servers] == [
        True, False, False]


@pytest.mark.parametrize("options, words", [
    (dict(timeout=5), "the nearest is 'timeout-ms'"),
    (dict(udp_keys=0), "^udp-keys takes KEYS from 1 to 512"),
    (dict(cluster="typo"), "no cluster 'typo'"),
    (dict(address="host"), "not an IPv4 or IPv6 address"),
])
def test_bad_options_are_explained(options, words):
    with Config(servers="127.0.0.1") as config, pytest.raises(Refused, match=words):
        Client(config, **options)


def test_the_manual_covers_every_function_counter_and_setting():
    reference = (ROOT / "docs/library.md").read_text()
    header = (ROOT / "tools/libmemlane/include/memlane.h").read_text()
    counters = (call("counter_name", SIZE(index)) for index in range(100))
    names = [*re.findall(r"(memlane_\w+)\(", header), *re.findall(r"\t(MEMLANE_\w+)[, ]", header),
             *(f"`{name.decode()}`" for name in counters if name)]
    assert [name for name in names if name not in reference] == []
    manual = (ROOT / "docs/cluster.md").read_text()
    settings = re.findall(r'\{"([\w-]+)", 0, OPTION_\w+, FIELD\(\w+\), \S+ "(\w+)"',
                          (ROOT / "tools/libmemlane/topology/settings.c").read_text())
    assert len(settings) > 10
    assert [row for row in settings if "| `%s` | %s |" % row not in manual] == []
