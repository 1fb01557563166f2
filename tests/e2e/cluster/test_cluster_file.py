# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The cluster file, as `memlane locate` reads it."""

import pytest

from harness import ROOT, program, run

pytestmark = pytest.mark.sanitized

EXAMPLE = ROOT / "tools/libmemlane/examples/cluster.ini"
POOL = "[pool main]\nservers = 192.0.2.1\n"


def locate(path, *words, **options):
    return run(program("memlane"), "locate", "--cluster", path, *words, **options)


def places(path, *words):
    return [tuple(line.split()[1:3]) for line in locate(path, *words).stdout.splitlines()]


def test_locate_shows_every_place_of_a_key():
    assert places(EXAMPLE, "user:7") == [
        ("owner", "east-a-main"), ("router", "east-a-main"), ("gutter", "east-a-gutter"),
        ("fallback", "east-b-main")]
    assert places(EXAMPLE, "flag:x")[:2] == [("replica", "east-a-config")] * 2
    assert places(EXAMPLE, "--from", "east-b", "video:1") == [("owner", "east-video")]
    assert ("warm", "east-a-main") in places(EXAMPLE, "--from", "east-b", "user:7")
    assert places(EXAMPLE, "--from", "WEST-A", "video:1") == [
        ("owner", "west-a-main"), ("marker", "west-markers")]


def test_the_longest_prefix_wins(cluster_file):
    path = cluster_file(POOL + "[pool short]\nprefix = u\nservers = 192.0.2.2\n"
                        "[pool long]\nprefix = a:, user:\nservers = [2001:db8::1]:11212:3\n")
    assert [pool for _, pool in places(path, "user:1", "user", "User:1")] == [
        "long", "short", "main"]


@pytest.mark.parametrize("save", [
    lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
    lambda text: text.replace("[pool", "[Pool ").replace("servers =", "  SERVERS:"),
    lambda text: text.replace("= east-a\n", "= East-A ; the first\n").replace("1 192", "1, 192"),
    lambda text: text.replace(" 192.0.2.2:", "\nservers = 192.0.2.2:").replace(":11211\n", "\n"),
])
def test_a_file_as_people_save_it_reads_the_same(tmp_path, save):
    (tmp_path / "saved.ini").write_text(save(EXAMPLE.read_text()), newline="")
    keys = ["flag:1", "video:1", *range(50)]
    assert locate(tmp_path / "saved.ini", *keys).stdout == locate(EXAMPLE, *keys).stdout


@pytest.mark.parametrize("text, line, words", [
    ("", 1, "needs a [pool NAME]"),
    ("servers = 192.0.2.1", 1, "is in no section"),
    ("[pol main]\nservers = 192.0.2.1", 1, "is not a section"),
    ("[pool main]\nserver = 192.0.2.1", 2, "the nearest is 'servers'"),
    ("[pool main]\nprefix = a:", 1, "needs 'servers ="),
    ("[pool main]\nservers = 192.0.2.1:0", 2, "is not a server"),
    ("[pool main]\nservers = 192.0.2.1:11211:0", 2, "is not a server"),
    ("[pool main]\nservers = 2001:db8::1", 2, "[ADDRESS]:PORT"),
    ("[pool main]\nservers = 192.0.2.1 11211", 2, "'11211' is not a host"),
    ("[pool main]\nservers = 192.0.2.1 192.0.2.1:11211", 2, "in this pool twice"),
    ("[pool \x1b[2J]\nservers = 192.0.2.1", 1, r"'\x1b[2j' is not a name"),
    (POOL + POOL, 3, "line 1 already has 'main'"),
    (POOL + "replica = 192.0.2.2", 3, "either servers, or"),
    (POOL + "prefix = a:", 1, "and no prefix"),
    (POOL + "prefix = user:*", 3, "without quotes or a *"),
    (POOL + "transport = tcp\ntransport = udp", 4, "line 3 already gives transport"),
    (POOL + "router = 127.0.0.1:22121", 3, "router-type"),
    (POOL + "router = 192.0.2.1\nrouter-type = mcrouter", 3, "is already a server"),
    (POOL + "region = east", 1, "no cluster is in region 'east'"),
    (POOL + "[pool more]\nservers = 192.0.2.2", 3, "already takes the keys with no prefix"),
    (POOL + "[gutter]\nservers = 192.0.2.2\nttl = 0", 5, "ttl takes SECONDS from 1"),
    (POOL + "[cluster a]\nmode = cold", 3, "needs 'warm-from"),
    (POOL + "[cluster a]\nfallback = b", 3, "must name another cluster"),
    (POOL + "[cluster a]\nregion = r\n[cluster b]\nregion = r", 1, "say where 'main' is"),
    (POOL + "[client]\ncluster = typo", 4, "there is no cluster 'typo'"),
    (POOL + "[client]\ntimeout-ms = 2s", 4, "takes MILLISECONDS"),
])
def test_a_fault_is_named_with_its_line(cluster_file, text, line, words):
    path = cluster_file(text)
    [message] = locate(path, "key", status=2).stderr.splitlines()
    assert f"{path}:{line}: " in message and words in message
