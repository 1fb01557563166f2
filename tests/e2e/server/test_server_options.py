# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Flags and the configuration file."""

import re

import pytest
from control_program import MIB, control, refusal
from harness import ROOT, program, run

pytestmark = pytest.mark.sanitized

CONFIG = """\
# A comment
[memlane]
memory-limit = 100
strict-pools = yes

[pool sessions]
prefix = Sess:, login_
share = 25%
when-full = refuse
require-ttl = yes
max-ttl = 2h
max-ttl-action = warn

[pool wildcard]
max-value = 4k
"""
POOLS = """\
[pool wildcard]
when-full = evict
require-ttl = no
require-ttl-action = reject
max-ttl = 0
max-ttl-action = reject
max-value = 4k
max-value-action = reject

[pool sessions]
prefix = Sess:
prefix = login_
share = 25m
when-full = refuse
require-ttl = yes
require-ttl-action = reject
max-ttl = 2h
max-ttl-action = warn
max-value = 0
max-value-action = reject
"""
POOL = "[pool a]\nprefix = a\nshare = 1m\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "memlane.ini"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path
    return save


def checked(*flags):
    return control("--check-config", *flags).stdout


def test_flags_reach_the_server(start_memlane):
    server = start_memlane("-m", "32m", "-t2", "--conn-limit=77", "-R", 5, "-b", 99, "-I", "2m",
                           "-f", 1.25, "-MCF", "-o", "idle_timeout=600,read_buf_mem_limit=9")
    expected = {"maxbytes": 32 * MIB, "num_threads": 2, "maxconns": 77, "reqs_per_event": 5,
                "tcp_backlog": 99, "item_size_max": 2 * MIB, "growth_factor": "1.25",
                "evictions": "off", "cas_enabled": "no", "flush_enabled": "no",
                "idle_timeout": 600, "buffer_limit": 9 * MIB, "tcpport": server.port}
    assert expected.items() <= server.stats("settings").items()


@pytest.mark.parametrize("flags", [
    ["-m 256", "-c 500", "-t 2", "-R 30", "-b 99", "-I 2m", "-f 1.5", "-B ascii"],
    ["-m", " 256", "-c", "+500", "-t", "2\n", "-R", "30.0", "--max-item-size= 2048k"],
    ["-m", "204.8", "-o idle_timeout=60"],
], ids=repr)
def test_a_manifests_arguments_read_as_in_memcached(start_memlane, start_memcached, flags):
    named = {"maxbytes", "maxconns", "num_threads", "tcp_backlog", "item_size_max", "idle_timeout"}
    # memcached takes spaces before a number alone.
    theirs = start_memcached(*(flag.replace("-B ", "-B").replace("-o ", "-o") for flag in flags))
    expected = {name: value for name, value in theirs.stats("settings").items() if name in named}
    assert expected.items() <= start_memlane(*flags).stats("settings").items()


@pytest.mark.parametrize("flags, line", [
    (["-m", "1.5g"], "memory-limit = 1536m"),
    (["-m", "4Gi"], "memory-limit = 4g"),
    (["-m", "0.1GiB"], "memory-limit = 102m"),
    (["-m", "2500k"], "memory-limit = 2m"),
    (["--memory-limit 256"], "memory-limit = 256m"),
    (["-I", "1.5Mi"], "max-item-size = 1536k"),
    (["--buffer-limit", "2.5"], "buffer-limit = 2560k"),
    (["--udp-reply-limit", "64Ki"], "udp-reply-limit = 64k"),
    (["--idle-timeout", "1.5h"], "idle-timeout = 90m"),
    (["-o", "idle_timeout=5"], "idle-timeout = 5s"),
    (["-u nobody"], "user = nobody"),
    (["-s /run/a b"], 'unix-socket = "/run/a b"'),
    (["-a 0770"], "unix-mask = 770"),
    (["-B binary"], "protocol = binary"),
    (["--verbose=2"], "verbose = 2"),
    (["--verbose", "-vv"], "verbose = 3"),
    (["-U", "5000"], "port = 5000"),
    ([], "listen = 127.0.0.1"),
    ([], "cold-after = 0"),
    (["--temporary-store"], "cold-after = auto"),
    (["--temporary-store"], "discard-store = yes"),
], ids=repr)
def test_a_flag_gives_its_setting(flags, line):
    assert line in checked(*flags).splitlines()


def test_a_value_limit_past_the_stores_is_capped():
    result = control("--check-config", "-m", 1024, "-I", "256m")
    assert "max-item-size = 128m\n" in result.stdout and "capped at 128m" in result.stderr


def test_check_config_prints_every_key_as_a_file_that_reads_the_same(saved):
    path = saved(CONFIG + "[dataplane]\ncores = 1\nvdev = net_tap0,queues=2\n"
                 '[pool odd]\nshare = 3.3%\nprefix = "#a;" # why\n')
    printed = checked("--config", path, "-l", "::1,127.0.0.1", "-l", "localhost", "-f", 1.125,
                      "-P", '/run/a #b "c";', "--store", "/dev/shm/it's", "--cold-after", 90, "-vv")
    names = set(re.findall(r"^  (?:-\w, )?--([\w-]+)", control("--help").stdout, re.MULTILINE))
    assert names - set(re.findall(r"^(?:# )?([\w-]+) ", printed, re.MULTILINE)) == {
        "config", "check-config", "version", "help", "extended", "temporary-store"}
    assert 'prefix = "#a;"' in printed and "cores = 1" in printed
    assert checked("--config", saved(printed)) == printed


@pytest.mark.parametrize("prefix", [
    "user=", "ns=prod:", "share:", "a;b", "USER#", "100%", "a%20b", "%d0%ba", "%size:", "{user}:",
    "{eu}", "app:{eu}:", "$cache", ":1:", "ключ:", "l’an:", "a|b", "[v2]page:", "/api/", "it's:",
    "https://example.org/", "v1.000", "a--b", "ø:",
])
def test_an_unusual_prefix_draws_no_complaint(saved, prefix):
    result = control("--check-config", "--config", saved(f"{POOL}prefix = b, {prefix}\n"))
    assert prefix in re.findall(r'^prefix = "?(.*?)"?$', result.stdout, re.MULTILINE)
    assert result.stderr == ""


@pytest.mark.parametrize("flag, command", [("-F", "flush_all"), ("-X", "lru_crawler metadump all"),
                                           ("-X", "lru_crawler mgdump all"),
                                           ("-X", "stats cachedump 1 0")])
def test_a_command_can_be_switched_off(start_memlane, flag, command):
    client = start_memlane(flag).connect()
    client.set("secret", "kept")
    assert b"not allowed" in client.command(command)
    assert client.get("secret") == b"kept"


@pytest.mark.parametrize("flags", [["-L"], ["-A"], ["-e", "/nowhere"],
                                   ["-o", "modern,no_lru_crawler,hashpower=20"]], ids=" ".join)
def test_a_meaningless_flag_draws_a_warning(flags):
    assert "has no effect" in control("--check-config", *flags).stderr


@pytest.mark.parametrize("flags, message", [
    ("-Z", "-Z needs a certificate"),
    ("-o idle_timeout=5,ssl_key=k", "served in the clear; add -Z"),
    ("-l mtls:127.0.0.1", "served in the clear; add -Z"),
    ("-Z -o ssl_chain_cert=c,ssl_verify_mode=2", "give --ssl-ca-cert"),
    ("-Z -o ssl_chain_cert=c,ssl_min_version=4", "from 0 to 3"),
    ("-Z -o ssl_chain_cert=/nowhere --check-config", "the certificate /nowhere: No such file"),
    ("-S --check-config", "name one with --auth-file"),
    ("-S -B ascii", "remove -B ascii"),
    ("-Y users -B binary", "add -S"),
    ("-Y /nowhere --check-config", "the password file /nowhere: No such file"),
    ("-D ::", "takes one character"),
    ("-o ext_path=/x:1G", "no values on disk"),
    ("-o nonsense", "-o nonsense is not an option"),
    ("-o idle_timeout", "--idle-timeout takes SECONDS"),
    ("--thraeds 2", "the nearest is --threads"),
    ("--size=2m", "the nearest is --max-item-size"),
    ("-z", "-z is not an option"),
    ("--daemon=yes", "takes no value"),
    ("-p", "-p needs a value"),
    ("stray", "'stray' is not an option"),
    ("-p 65536", "from 0 to 65535, not '65536'"),
    ("-m 1", "from 2m to 256g, not '1'"),
    ("-m -64", "not '-64'"),
    ("-m 64x", "not '64x'"),
    ("-m 99999999999999999g", "from 2m to 256g"),
    ("-m 1.9", "from 2m to 256g"),
    ("-m 64.", "not '64.'"),
    ("-m 1e3", "not '1e3'"),
    ("-c 10.5", "not '10.5'"),
    ("-I 2000.5", "not '2000.5'"),
    ("--idle-timeout 1.01m", "not '1.01m'"),
    ("--verbose=loud", "takes a number"),
    ("-t 0", "from 1 to 256"),
    ("-a 9", "from 0 to 777"),
    ("-f 1", "above 1"),
    ("-f nan", "not 'nan'"),
    ("-I 1025m", "from 1k to 1g"),
    ("-I 128m", "give -m 256 or more"),
    ("-I 8m --buffer-limit 8", "give 16m or more"),
    ("-B morse", "auto|ascii|binary"),
    ("--udp-allow 10.0.0.0/33 --check-config", "is not a network"),
    ("--strict-pools", "would reject every key"),
    ("--config /nowhere/memlane.ini", "No such file"),
    ("--config /", "Is a directory"),
    ("--config /dev/zero", "not UTF-8"),
])
def test_a_bad_flag_gets_one_line(flags, message):
    assert message in refusal(*flags.split())


@pytest.mark.parametrize("word", ["--passwd", "--daemon", "--udp", "passwd"])
@pytest.mark.parametrize("separator", "= ")
def test_the_value_of_a_bad_flag_stays_out_of_the_log(word, separator):
    flag = f"{word}{separator}s3cret"
    for reply in refusal(flag), run(program("memlane"), flag, status=2).stderr:
        assert word in reply and "s3cret" not in reply


def test_flags_override_the_file(start_memlane, saved):
    path = saved("[memlane]\nthreads = 3\nconn-limit = 50\nlisten = no.such.host.invalid\n"
                 "disable-cas = no\ndisable-flush-all = on\n[dataplane]\ncores = 1\n")
    expected = {"num_threads": 2, "maxconns": 50, "inter": "127.0.0.1", "cas_enabled": "yes",
                "flush_enabled": "no"}
    assert expected.items() <= start_memlane("-t", 2, "--config", path).stats("settings").items()


@pytest.mark.parametrize("text", [
    pytest.param(CONFIG, id="clean"),
    pytest.param(CONFIG.replace("\n", "\r\n"), id="crlf"),
    pytest.param(CONFIG.replace("\n", "\r"), id="cr"),
    pytest.param("\ufeff" + CONFIG.partition("\n")[2], id="bom"),
    pytest.param(CONFIG.rstrip(), id="no last newline"),
    pytest.param(CONFIG.upper().replace("SESS:, LOGIN_", "Sess:, login_"), id="capitals"),
    pytest.param(CONFIG.replace("-", "_"), id="underscores"),
    pytest.param(CONFIG.replace("\n", " \n\t"), id="indented"),
    pytest.param(CONFIG.replace("[pool ", "[ pool  ").replace("]", " ]"), id="spaced sections"),
    pytest.param(CONFIG.replace("\n", " # why\n"), id="comments"),
    pytest.param(re.sub(r"= (.*)", r'= "\1"', CONFIG), id="quoted"),
    pytest.param(re.sub(r"= (.*)", r"= '\1' ; it's so", CONFIG), id="quoted, with comments"),
    pytest.param(CONFIG.replace(" ", "\u00a0"), id="no-break spaces"),
    pytest.param(CONFIG.replace(", ", "," + " " * 5000), id="long line"),
    pytest.param(CONFIG.replace("100", "100 MiB").replace("4k", "4 KB"), id="units"),
    pytest.param("[memlane]\nmemory-limit = 100\nstrict-pools = 1\n" + POOLS, id="its own output"),
])
def test_a_file_reads_the_same_however_it_is_saved(saved, text):
    printed = checked("--config", saved(text))
    assert printed.endswith(POOLS) and printed == checked("--config", saved(CONFIG))


def test_a_percentage_follows_the_flag_that_overrides_the_size(saved):
    assert "share = 50m\n" in checked("-m", 200, "--config", saved(CONFIG))


@pytest.mark.parametrize("text, line, message", [
    ("[memlane]\n\nthraeds = 2", 3, "the nearest is 'threads'"),
    ("[memlane]\nmemory = 64", 2, "the nearest is 'memory-limit'"),
    ("[memlane]\r\nport = http", 2, "port takes PORT from 0 to 65535, not 'http'"),
    ("[memlane]\nudp-writes = maybe", 2, "takes yes or no"),
    ("[memlane]\nudp-writes =", 2, "has no value"),
    ("[memlane]\nudp-writes", 2, "expected 'key = value'"),
    ("[memlane]\nlisten = ::1,\n  127.0.0.1", 3, "cannot continue"),
    ("[memlane]\n listen = 127.0.0.1\n\n  # more\n  ::1 # a=b", 5, "cannot continue"),
    ("[memlane]\nlisten: ::1,\n  localhost:11212", 3, "cannot continue"),
    ("[memlane]\nport = 1\n[pool a]\n  prefix", 4, "'[section]' or a comment"),
    ("[memlane]\nssl-verify-mode = 4", 2, "from 0 to 3"),
    ("[memlane]\nconfig = other.ini", 2, "only as a flag"),
    ("[memlane]\nuser = " + "x" * 9000, 2, "over 8 KiB"),
    ("[memlane]\n\x1b[2J = 1", 2, r"'\x1b[2j' is not a key"),
    ("port = 1", 1, "put [memlane] above it"),
    ("\n[memcached]\n\nport = 1", 2, "[memcached] is not a section"),
    ("[memlane]".encode("utf-16"), 1, "save the file as UTF-8"),
    (POOL + "ttl = 5", 4, "the nearest is 'max-ttl'"),
    (POOL + "when-full = drop", 4, "evict|refuse"),
    (POOL + "share = 16", 4, "a size such as 16m"),
    (POOL + "share = 0%", 4, "a percentage such as 25%"),
    *((f"{POOL}prefix = {value}", 4, message) for message, values in {
        "quotes or a *": ["sess_*", "user:*:name", '"a:", "b:"', '"user:*"'],
        "straight quotes enclose": ["“sess:”", "b, ‘c:’, d", "„sess:“", "`sess:`"],
        "no ; at its end": ["sess:;"],
        "a comment begins": ["b:; c:", "b: // logins"],
        "placeholder": ["user:%s", '"user:%d"', "user:%(id)s", "user:%08x:", "user:{id}",
                        "user:{}", "user:${id}", "user:#{id}", "user:$id", "user:<id>"],
        "a pattern": ["^sess:", "sess:%", "sess:..."],
        "no brackets": ["[b:, c:]", "[b:]", "b:，c:", "b:, \\"],
        "no partner": ['"sess:', "sess:'"],
        "invisible": ["\u200bsess:", "b:\u202fc:"],
        "when-full needs a line": ["sess:, when-full=refuse", "b,WHEN_FULL = refuse",
                                   "b when-full: refuse"],
        "one key and one =": ["b, when-ful = refuse", "= sess:"],
    }.items() for value in values),
    ((POOL + "prefix = café:").encode("cp1252"), 4, "save the file as UTF-8"),
    (POOL + "[pool b] share = 1m", 4, "stands alone"),
    ("[memlane]\nstore = “/dev/shm/a”", 2, "straight quotes enclose"),
    ("[memlane]\nstore = /dev/shm/a;", 2, "no ; at its end"),
    ("[memlane]\nstore = /dev/shm/a,", 2, "no comma at its end"),
    ("[memlane]\nstore = /dev/shm/a# fast", 2, "a space before its #"),
    ("[memlane]\nstore = /dev/shm/a user=b", 2, "user needs a line"),
    ("[memlane]\npidfile = ${RUN}/pid", 2, "not expanded"),
    ("[memlane]\nmemory-limit = 4.096", 2, "thousands or a fraction"),
    ("[memlane]\ntemporary-store = yes", 2, "only as a flag"),
    (POOL + "prefix = " + "p" * 63, 4, "62 bytes at most"),
    (POOL + "prefix = " + " ".join(f"p{n}" for n in range(64)), 4, "64 prefixes at most"),
    (POOL + "[pool b]\nprefix = a", 5, "pool a already has the prefix 'a'"),
    (POOL + "[pool b]\nprefix = b\nshare = 69%", 6, "70.6% of the store, and 70% is the most"),
    (POOL + "[pool b]\nprefix = b", 4, "pool b needs a line such as 'share"),
    (POOL + "[pool b]\nshare = 1m", 4, "pool b needs a line such as 'prefix"),
    (POOL + "[pool *]\nshare = 1m", 5, "remove its share"),
    ("[pool a:b]\nprefix = a", 1, "letters, digits"),
    ("".join(f"[pool p{n}]\nprefix = p{n}\n" for n in range(17)), 33, "16 named pools at most"),
], ids=lambda value: ascii(value)[:30])
def test_a_bad_file_gets_its_name_and_line(saved, text, line, message):
    path = saved(text)
    reply = refusal("--check-config", "--config", path)
    assert f"{path}:{line}: " in reply and message in reply


def test_the_manual_has_every_option():
    manual = (ROOT / "docs/configuration.md").read_text()
    names = re.findall(r"^  (?:-\w, )?(--[\w-]+)", control("--help").stdout, re.MULTILINE)
    assert len(names) > 30
    assert [name for name in names if not re.search(f"{name}[ `]", manual)] == []


def test_the_example_in_the_manual_is_valid(saved):
    manual = (ROOT / "docs/configuration.md").read_text()
    example = re.search(r"```ini\n(.*?)```", manual, re.DOTALL)[1]
    assert "[pool sessions]" in control("--check-config", "--config", saved(example)).stdout
