# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Each placement against the client that it is named for: the client stores, and memlane finds."""

import contextlib
import os
import re
import shutil
import sys

import pytest

from harness import ROOT, Client, program, require, run

# Both the default port and others, a host name, and IPv6.
SERVERS = [("127.0.0.3", 11211), ("127.0.0.2", 11212), ("localhost", 11213), ("::1", 11211),
           ("127.0.0.4", 11211), ("::1", 11214), ("127.0.0.5", 11215)]
WEIGHTS = [2, 1, 5, 1, 3, 1, 1]
KEYS = ([f"user:{number}" for number in range(300)]
        + [f"clé:用户:{number}:🔑" for number in range(40)]
        + [f"{length}:".ljust(length, "x") for length in range(208, 248)])
SESSION_IDS = [f"session{number}" for number in range(300)]

# Each program takes servers as its arguments and keys on its input, and sets each key to "v".
DJANGO = """
import sys
from django.conf import settings
from django.core.cache import cache
settings.configure(CACHES={"default": {
    "BACKEND": "django.core.cache.backends.memcached.%s", "LOCATION": sys.argv[1:]}})
for key in sys.stdin.read().split():
    cache.set(key, "v")
"""
PYLIBMC = """
import pylibmc, sys
client = pylibmc.Client(sys.argv[1:], behaviors=%r)
for key in sys.stdin.read().split():
    assert client.set(key, b"v")
"""
PHP = r"""
$client = new %s;
%s
foreach (array_slice($argv, 1) as $server) {
    preg_match('/^(\[.*\]|[^:]*)(?::(\d+))?(?::(\d+))?$/', $server, $parts);
    [$host, $port, $weight] = [$parts[1], $parts[2] ?? 11211, $parts[3] ?? 1];
    $client instanceof Memcache ? $client->addServer($host, $port, false, $weight)
                                : $client->addServer(trim($host, "[]"), $port, $weight);
}
while ($key = trim(fgets(STDIN)))
    $client->set($key, "v") or exit(1);
"""
PHP_SESSIONS = """
ini_set("session.save_handler", "%s");
ini_set("session.save_path", "%s" . implode(",%s", array_slice($argv, 1)));
ini_set("memcache.session_redundancy", 1);
while ($id = trim(fgets(STDIN))) {
    session_id($id);
    session_start(["use_cookies" => 0, "cache_limiter" => ""]) or exit(1);
    $_SESSION["v"] = 1;
    session_write_close();
}
"""
DALLI = """
require "dalli"
client = Dalli::Client.new(ARGV)
STDIN.read.force_encoding("UTF-8").split.each { |key| client.set(key, "v") or exit 1 }
"""
GOMEMCACHE = """
package main

import (
    "bufio"
    "os"

    "github.com/bradfitz/gomemcache/memcache"
    "time"
)

func main() {
    client := memcache.New(os.Args[1:]...)
    client.Timeout = 30 * time.Second
    for keys := bufio.NewScanner(os.Stdin); keys.Scan(); {
        if err := client.Set(&memcache.Item{Key: keys.Text(), Value: []byte("v")}); err != nil {
            panic(err)
        }
    }
}
"""


def python(text):
    return (sys.executable, "-X", "utf8", "-c", text)


def php(text):
    return ("php", "-r", text, "--")


def spell(server):
    host, port = server
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


NAMES = [spell(server) for server in SERVERS]
PLAIN_LISTS = [NAMES[:2], NAMES[:3], NAMES[2::-1], NAMES[:5], NAMES]
WEIGHTED = [f"{name}:{weight}" for name, weight in zip(NAMES, WEIGHTS)]
NO_DEFAULT_PORT = [name.removesuffix(":11211") for name in NAMES]


def flush(server):
    with contextlib.suppress(OSError), Client(server) as client:
        return client.command("flush_all")


@pytest.fixture
def check(hosts, spawn, store_path, cluster_file):
    """check(placement, command, lists) has the client store keys in each list of servers."""
    for number, (host, port) in enumerate(SERVERS):
        started = spawn(program("memlane-control"), "--store", f"{store_path}-{number}", "-t", 1,
                        "-m", 16, "-l", host.replace("localhost", "127.0.0.1"), "-p", port,
                        "-U", port)
        started.wait_for(lambda: flush((host, port)), "its first answer")

    def check_lists(placement, command, lists, keys=KEYS, prefix="", client_list=list):
        require(shutil.which(command[0]), command[0])
        for servers in lists:
            assert all(map(flush, SERVERS))
            run(*command, *client_list(servers), input="\n".join(keys) + "\n")
            path = cluster_file(f"[pool main]\nplacement = {placement}\n"
                                f"servers = {' '.join(servers)}\n[client]\ntimeout-ms = 30000\n"
                                "udp-timeout-ms = 10000\ntcp-timeout-ms = 10000")
            got = run(program("memlane"), "get", "--cluster", path,
                      *(prefix + key for key in keys), status=None)
            assert got.returncode == 0, f"{servers}: {got.stderr[:300]}"
    return check_lists


@pytest.mark.parametrize("placement, backend", [("pymemcache", "PyMemcacheCache"),
                                                ("libmemcached", "PyLibMCCache")])
def test_django(check, placement, backend):
    check(placement, python(DJANGO % backend), [*PLAIN_LISTS[1:], NO_DEFAULT_PORT], prefix=":1:")


@pytest.mark.parametrize("placement, behaviors, lists", [
    ("libmemcached-consistent", {"ketama": True}, PLAIN_LISTS),
    ("ketama", {"ketama_weighted": True}, [NAMES, WEIGHTED])])
def test_pylibmc_with_consistent_hashing(check, placement, behaviors, lists):
    check(placement, python(PYLIBMC % behaviors), lists)


@pytest.mark.parametrize("placement, option, lists", [
    ("libmemcached", "", PLAIN_LISTS),
    ("libmemcached-consistent",
     "$client->setOption(Memcached::OPT_DISTRIBUTION, Memcached::DISTRIBUTION_CONSISTENT);",
     [NAMES]),
    ("ketama", "$client->setOption(Memcached::OPT_LIBKETAMA_COMPATIBLE, true);", [WEIGHTED])],
    ids=["default", "consistent", "libketama"])
def test_php_memcached(check, placement, option, lists):
    """Its text protocol refuses keys that are not ASCII."""
    check(placement, php(PHP % ("Memcached", option)), lists, [*filter(str.isascii, KEYS)])


def test_php_memcached_sessions(check):
    check("php-memcached-sessions", php(PHP_SESSIONS % ("memcached", "", "")),
          [NAMES[:2], NAMES[:3], NAMES], SESSION_IDS, "memc.sess.key.")


def test_php_memcache(check):
    check("php-memcache", php(PHP % ("Memcache", "")), [*PLAIN_LISTS, WEIGHTED, NO_DEFAULT_PORT])


def test_php_memcache_sessions(check):
    """With no second copy, which would let a wrong server pass for the right one."""
    check("php-memcache-sessions", php(PHP_SESSIONS % ("memcache", "tcp://", "tcp://")),
          [NAMES[:3], NAMES], SESSION_IDS)


def test_dalli(check):
    check("dalli", ("ruby", "-e", DALLI), [*PLAIN_LISTS[1:], WEIGHTED, NO_DEFAULT_PORT])


def test_gomemcache(check, tmp_path):
    """It gives a server weight by listing it again."""
    def repeated(servers):
        weights = dict(zip(WEIGHTED, zip(NAMES, WEIGHTS)))
        return [name for name, weight in (weights.get(server, (server, 1)) for server in servers)
                for _ in range(weight)]
    require(shutil.which("go"), "golang-go")
    (tmp_path / "store.go").write_text(GOMEMCACHE)
    run("go", "build", "store.go", cwd=tmp_path, timeout_s=300,
        env={"PATH": os.environ["PATH"], "GO111MODULE": "off", "GOPATH": "/usr/share/gocode",
             "GOCACHE": str(tmp_path / "cache"), "CGO_ENABLED": "0"})
    # Releases of gomemcache differ on keys that are not ASCII.
    check("gomemcache", (tmp_path / "store",), [*PLAIN_LISTS, WEIGHTED, NAMES + NAMES[:2]],
          [*filter(str.isascii, KEYS)], client_list=repeated)


def locate(path, *keys, status=0):
    return run(program("memlane"), "locate", "--cluster", path, *keys, status=status)


def placement_names(cluster_file):
    message = locate(cluster_file("[pool a]\nservers = 127.0.0.1\nplacement = ?"), "k", status=None)
    return re.search(r"use one of (\S+)", message.stderr)[1].split("|")


def test_a_pool_and_its_gutter_each_keep_their_own_placement(cluster_file):
    def servers(text, role):
        lines = map(str.split, locate(cluster_file(text), *KEYS).stdout.splitlines())
        return [words[3] for words in lines if words[1] == role]

    def section(title, placement):
        return f"[{title}]\nplacement = {placement}\nservers = {' '.join(NAMES)}\n"
    names = placement_names(cluster_file)
    alone = {name: servers(section("pool main", name), "owner") for name in names}
    for first, second in zip(names, names[1:] + names[:1]):
        both = section("pool main", first) + section("gutter spare", second)
        assert (servers(both, "owner"), servers(both, "gutter")) == (alone[first], alone[second])


def test_the_manual_names_every_placement(cluster_file):
    manual = (ROOT / "docs/placement.md").read_text()
    assert [name for name in placement_names(cluster_file) if f"| `{name}` |" not in manual] == []


@pytest.mark.parametrize("placement, rest, message", [
    ("modula", "", ":2: 'modula' is not a placement; use one of ketama|pymemcache|"),
    ("pymemcache", ":2", ":3: placement pymemcache has no weights; remove the :2 from 127.0.0.1"),
    ("libmemcached", " 127.0.0.1", ":3: 127.0.0.1:11211 is in this pool twice; remove one"),
    ("php-memcache", ":1001", ":3: placement php-memcache takes weights up to 1000"),
    ("dalli", "\nrouter = 127.0.0.1:1\nrouter-type = twemproxy",
     ":2: twemproxy places keys by ketama, not as dalli does"),
    ("dalli", "\nrouter = 127.0.0.1:1\nrouter-type = mcrouter",
     ":2: mcrouter places keys in its own way")])
def test_what_a_placement_cannot_do_is_refused(cluster_file, placement, rest, message):
    path = cluster_file(f"[pool main]\nplacement = {placement}\nservers = 127.0.0.1:11211{rest}")
    result = locate(path, "k", status=None)
    assert result.returncode != 0 and message in result.stderr
