# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Edge rules and extensions, each as what a client says and all that it hears. | ends a line."""

import pytest

from wire import exchange

pytestmark = pytest.mark.sanitized

LONG_KEY = "k" * 251
BAD_FORMAT = "CLIENT_ERROR bad command line format|"
NOT_NUMERIC = "CLIENT_ERROR cannot increment or decrement non-numeric value|"
TOO_LARGE = "SERVER_ERROR object too large for cache|"
LIMIT = 2048
FULL = "x" * LIMIT
HUGE = f"{LIMIT + 1}|{FULL}x|"
OLD = "set k 0 0 3 noreply|old|"
OLD_IS_THERE = "VALUE k 0 3|old|END|"

TRANSCRIPTS = {
    "30 days is relative": ("set k 0 2592000 3|old|get k|", "STORED|" + OLD_IS_THERE),
    "more is a Unix time": (OLD + "set k 0 2592001 1|x|get k|", "STORED|END|"),
    "a negative exptime removes": (OLD + "set k 0 -1 1|x|get k|", "STORED|END|"),
    "exptime is cut to 32 bits": (f"set j 0 {2**31} 1|x|set k 0 {2**32 + 100} 3|old|get j k|",
                                  "STORED|STORED|" + OLD_IS_THERE),
    "gat -1 reads one last time": (OLD + "gat -1 k|get k|", OLD_IS_THERE + "END|"),
    "flags have 64 bits": (f"set k {2**64 - 1} 0 1|x|append k 0 0 1|y|get k|mg k f|",
                           f"STORED|STORED|VALUE k {2**64 - 1} 2|xy|END|HD f{2**64 - 1}|"),
    "flags beyond them are errors": (f"set k -1 0 1|x|set k {2**64} 0 1|x|", 2 * BAD_FORMAT),
    "incr wraps": (f"set k 0 0 20|{2**64 - 1}|incr k 2|", "STORED|1|"),
    "decr stops at 0 and pads": ("set k 5 0 3|100|decr k 101|get k|",
                                 "STORED|0|VALUE k 5 3|0  |END|"),
    "what counts as a number": ("".join(f"set k 0 0 {len(text)} noreply|{text}|incr k 1|"
                                        for text in (" 5", "5 ", "007")), "6|6|8|"),
    "what does not": ("".join(f"set k 0 0 {len(text)} noreply|{text}|incr k 1|"
                              for text in ("", "-5", "5x", str(2**64))), 4 * NOT_NUMERIC),
    "noreply hides errors": (OLD + f"incr k 1 noreply|add k 0 0 {LIMIT + 1} noreply|{FULL}x|"
                             "set k 0 0 1 noreply|xyzget k|", OLD_IS_THERE),
    "the proxy's noreplY is ignored": ("set k 0 0 1 noreplY|x|delete k noreplY|",
                                       "STORED|DELETED|"),
    "a key may be called noreply": ("set noreply 0 0 1|x|delete noreply|", "STORED|DELETED|"),
    "the limit is on the value": (f"set k 0 0 {LIMIT}|{FULL}|", "STORED|"),
    "a large set removes the old value": (OLD + f"set k 0 0 {HUGE}get k|", TOO_LARGE + "END|"),
    "so does a large ms in any mode": (OLD + f"ms k {LIMIT + 1} ME q|{FULL}x|get k|",
                                       TOO_LARGE + "END|"),
    "other large stores keep it": (OLD + f"add k 0 0 {HUGE}replace k 0 0 {HUGE}append k 0 0 {HUGE}"
                                   f"cas k 0 0 {LIMIT + 1} 1|{FULL}x|get k|",
                                   4 * TOO_LARGE + OLD_IS_THERE),
    "an append past the limit": (OLD + f"append k 0 0 {LIMIT}|{FULL}|get k|",
                                 "NOT_STORED|" + OLD_IS_THERE),
    "an absurd length": (f"set k 0 0 {2**31 - 1}|", BAD_FORMAT),
    "a bad chunk takes its length": (OLD + "set k 0 0 1|xyzget k|",
                                     "CLIENT_ERROR bad data chunk|" + OLD_IS_THERE),
    "a bad header's value never runs": (
        OLD + f"set k x 0 9|flush_all|set {LONG_KEY} 0 0 9|flush_all|cas k 0 0 9|flush_all|"
        "ms k 9 !|flush_all|get k|", 3 * BAD_FORMAT + "CLIENT_ERROR invalid flag|" + OLD_IS_THERE),
    "missing words": ("|get|set k 0 0|incr k|gat 1|mg|", 6 * BAD_FORMAT),
    "a line too short for a command": (" |x| \n", 3 * BAD_FORMAT),
    "a number may have a plus": ("set k +5 +100 +1|7|incr k +2|decr k +1|touch k +9|mg k v f|"
                                 "incr k ++1|", "STORED|9|8|TOUCHED|VA 1 f5|8|"
                                 "CLIENT_ERROR invalid numeric delta argument|"),
    "stats detail has nothing to show": ("stats detail on|stats detail dump|stats detail off|",
                                         "OK|END|OK|"),
    "unknown commands": ("GET k| get k|bogus|", 3 * "ERROR|"),
    "a long key fails its multiget alone": (OLD + f"get k|get k {LONG_KEY} k|get k|",
                                            OLD_IS_THERE + BAD_FORMAT + OLD_IS_THERE),
    "odd bytes in a key": ("set \0\t\r\xff! 0 0 1|x|get \0\t\r\xff!|",
                           "STORED|VALUE \0\t\r\xff! 0 1|x|END|"),
    "bare LF, spare spaces, repeats": (OLD + "get  k k \n", "VALUE k 0 3|old|" + OLD_IS_THERE),
    "a set outlives the flush before it": (f"flush_all|{OLD}get k|", "OK|" + OLD_IS_THERE),
    "a delayed flush waits": (OLD + "flush_all 1000|get k|", "OK|" + OLD_IS_THERE),
    "a later flush revives nothing": (OLD + "flush_all|flush_all 1000|get k|", "OK|OK|END|"),
    "a hold-off bars add until a set": ("delete k 100|add k 0 0 1|x|set k 0 0 3|old|get k|",
                                        "NOT_FOUND|NOT_STORED|STORED|" + OLD_IS_THERE),
    "a hold-off must be a number": (
        OLD + "delete k 10s|get k|",
        "CLIENT_ERROR usage: delete KEY [SECONDS] [noreply]|" + OLD_IS_THERE),
    "metaget": (OLD + "metaget k|metaget j|",
                "META k age: unknown; exptime: 0; from: unknown|END|END|"),
    "a miss echoes k and O": ("mg k v Oa k|mg k q|", "EN Oa kk|"),
    "base64 keys": ("ms YSBi 1 b k|x|mg YSBi b k v|ms aw== 3 b|old|get k|mg a b|",
                    "HD kYSBi b|VA 1 kYSBi b|x|HD|" + OLD_IS_THERE
                    + "CLIENT_ERROR error decoding key|"),
    "an opaque has 31 bytes": (f"mg k O{'o' * 31}|mg k O{'o' * 32}|",
                               f"EN O{'o' * 31}|CLIENT_ERROR opaque token too long|"),
    "flags act from left to right": ("mg k t N30|mg j N30 t|", "HD t-1 W|HD t30 W|"),
    "the later of N and T counts": ("mg k T50 N30 t|mg j N30 T50 t|ma n T50 N30 t|ma n t T70|",
                                    "HD t30 W|HD t50 W|HD t30|HD t30|"),
    "ma T holds when the number grows": ("ms k 1|9|ma k T70 t|", "HD|HD t70|"),
    "what is made expired is reported once": ("mg k N-1 s|ma n N-1 v|ms j 1 T-1 s|x|get k n j|",
                                              "HD s0 W|VA 1|0|HD s1|END|"),
    "h and u": (OLD + "mg k h u|mg k h|mg k h|", "HD h0|HD h0|HD h1|"),
    "a chosen CAS": ("ms k 1 E70 c|1|ma k E71 c|md k I E72|mg k c|mg j N30 E73 c|",
                     "HD c70|HD c71|HD|HD c72 X W|HD c73 W|"),
    "mg C spares a value that the client has": ("ms k 1 E7|x|mg k v C7|mg k v C8|",
                                                "HD|HD|VA 1|x|"),
    "md x empties": ("ms k 1 F5|x|md k x|mg k v f|md k x F6|mg k f|", "HD|HD|VA 0 f0||HD|HD f6|"),
    "an append may create": ("ms k 1 MA|x|ms k 1 MA N0 s|x|ms k 2 MP s|yz|get k|",
                             "NS|HD s1|HD s3|VALUE k 0 3|yzx|END|"),
    "an older CAS with I stores as stale": ("ms k 1 E9|x|ms k 1 C5|y|ms k 1 C5 I|z|mg k v|",
                                            "HD|EX|HD|VA 1 X W|z|"),
    "R wins once": ("ms k 1 T100|x|mg k R30|mg k R300|mg k R300|", "HD|HD|HD W|HD Z|"),
    "ma q hides success alone": ("ma k q|ma k N0 J5 q|ma k q v|ma k v|", "NF|VA 1|7|"),
    "versions": (f"ms k 1 V{2**63}|x|ms k 1 V5|y|mg k v V|ms j 1|x|mg j V|",
                 f"HD|NS|VA 1 V{2**63}|x|HD|HD V0|"),
    "a tombstone wins ties": ("ms k 1 V4|x|md k V3 T100|md k V5 T100|ms k 1 V5|x|ms k 1 V6|x|",
                              "HD|NS|HD|NS|HD|"),
    "admin": ("verbosity 1|verbosity 1 noreply|lru_crawler crawl all|stats reset|shutdown|",
              "OK|OK|RESET|SERVER_ERROR: shutdown not enabled|"),
}


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_transcript(start_memlane, name):
    requests, replies = TRANSCRIPTS[name]
    assert exchange(start_memlane("-I", LIMIT).connect(), requests) == replies
