# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The fuzzer of a server's replies. reply_fuzz.c describes its input."""

from harness.fuzzing import run_fuzzer

REPLIES = [
    b"VALUE a 7 2\r\nhi\r\nEND\r\n",
    b"VALUE a 0 0 99\r\n\r\nVALUE c 0 1\r\nx\r\nEND\r\n",
    b"LVALUE a 55 0 3\r\nold\r\nEND\r\n",
    b"VA 2 f7 ka t-1 V9 c3 W X\r\nhi\r\nEN kb\r\nVA 0 kc t5 Z\r\n\r\n",
    b"HD c12\r\nNS\r\nEX\r\nNF\r\nSTORED\r\nNOT_STORED\r\nSTALE_STORED\r\nEXISTS\r\n",
    b"DELETED\r\nNOT_FOUND\r\nOK\r\nVERSION 1.6.45 memlane\r\n",
    b"SERVER_ERROR out of memory\r\nEND_PARTIAL too large\r\nCLIENT_ERROR bad\r\nERROR\r\n",
    b"42\r\n18446744073709551615\r\nVA 2\r\n43\r\nCLIENT_ERROR cannot increment or decrement\r\n",
    b"TOUCHED\r\nHD\r\nEN\r\nME a exp=-1 la=2\r\n",
]
COMMAND_KINDS = range(18)
BASE64_KEY, UDP = 0x20, 0x80


def in_one_datagram(options, reply):
    return bytes([UDP | options, 0, 1, len(reply)]) + reply


def in_three_datagrams(options, start):
    """A value that fills the first two, which come in the wrong order."""
    line = b"VALUE a 0 %d\r\n"
    first = (start + line % (2 * 1392 - len(start + line % 1000))).ljust(32, b"x")
    return bytes([UDP | options, 1, 3, 255, 0, 3, 254]) + first + b"\x02\x03\x07\r\nEND\r\n"


def test_reply_fuzzer_finds_nothing(store_path):
    seeds = [*(bytes([kind | key]) + reply
               for reply in REPLIES for kind in COMMAND_KINDS for key in (0, BASE64_KEY)),
             *(in_one_datagram(0, reply) for reply in REPLIES),
             *(in_one_datagram(options, b"MN\r\n" + reply)
               for reply in REPLIES for options in (2, 8, 16 | 32)),
             in_three_datagrams(0, b""), in_three_datagrams(2, b"MN\r\n")]
    run_fuzzer("tests/fuzz/reply_fuzz", seeds, 8192, store_path.parent)
