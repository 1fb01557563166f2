# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The fuzzer of a router's sessions. router_fuzz.c describes its input."""

from fuzz.server.seeds import META, TEXT, binary_requests, lines
from harness.fuzzing import run_fuzzer

ROUTED = ["get a b! c a\r\nget a\r\nset a 0 0 1\r\nx\r\nstats\r\ndelete b!\r\nbogus\r\ndelete b",
          "get a a b c d e f\r\nmg a v\r\nmg b v q\r\nmn\r\nstats reset\r\ngat 1 a b c\r\nquit"]
DELIVERIES = 0x00, 0x0d, 0x26, 0x42, 0x84


def test_router_fuzzer_finds_nothing(store_path):
    seeds = [bytes([delivery]) + conversation
             for conversation in lines(TEXT + META + ROUTED) for delivery in DELIVERIES]
    seeds += [bytes([DELIVERIES[number % len(DELIVERIES)]]) + conversation
              for number, conversation in enumerate(binary_requests())]
    run_fuzzer("tests/fuzz/router_fuzz", seeds, 6000, store_path.parent)
