# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Millions of small items, quickly."""

BATCH = 1000


def fill(client, count, ttl=0, prefix=b"key"):
    """Stores `count` items, a multiple of BATCH, of 32 bytes. Refusals go unnoticed."""
    batch = b"".join(b"set %b:@:%03d 0 %d 32 noreply\r\n%b\r\n" % (prefix, number, ttl, 32 * b"v")
                     for number in range(BATCH))
    for number in range(count // BATCH):
        client.send(batch.replace(b"@", b"%06d" % number))
    assert client.command("mn") == b"MN"
