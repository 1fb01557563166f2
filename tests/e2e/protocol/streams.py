# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Random requests on which memlane and memcached 1.6.18 are meant to agree.

Each maker takes a random generator and `cas_of`, which gives a key's CAS on the server at hand.
Numbers live under keys of their own, which get no appends and no leases. memcached counts in place
or in a new item as the cuts of the stream fall, and that decides its padding, its X and Z, and
whether ma's T has any effect.
"""

import base64
import struct

import wire

TEXT_KEYS = [b"a", b"bb", b"tab\tand\xff", b"k" * 250]
NUMBER_KEYS = [b"n", b"m:2"]
KEYS = TEXT_KEYS + NUMBER_KEYS
# From 2**63 up, memcached 1.6.18 looks past the end of a value for a minus sign.
NUMBERS = [0, 1, 9, 10, 99, 2**32, 2**53 + 1]
LIVE_TTLS = [0, 1000, 50000, 2592000]
TTLS = 3 * LIVE_TTLS + [-1, 2592001]
FLAGS = [0, 0, 1, 2**16, 2**32 - 1]
WRONG_CAS = 2**62


def value_for(random, key):
    if key in NUMBER_KEYS:
        return random.choice([b"%d" % random.choice(NUMBERS)] * 5 + [b"007", b"5x", b"%d" % 2**64])
    length = random.choice([0, 1, 10, 10, 100, 3000, random.choice([500, 70000])])
    return (b"v\r\nEND\r\n" + random.randbytes(length))[:length]


def some_cas(random, cas_of, key):
    return cas_of(key) if random.random() < 0.7 else WRONG_CAS


def line(random, *words):
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    gap = random.choice([b" "] * 9 + [b"  "])
    return gap.join(words) + random.choice([b"\r\n"] * 8 + [b" \r\n", b"\n"])


def some(random, *words):
    """A few of the words, in any order."""
    return random.sample(words, random.randint(0, min(len(words), 5)))


def unless_number(key, *words):
    return () if key in NUMBER_KEYS else words


def noreply(random):
    return ["noreply"] * (random.random() < 0.2)


def text_store(random, cas_of):
    verb = random.choice(["set", "set", "add", "replace", "append", "prepend", "cas"])
    key = random.choice(TEXT_KEYS if verb.endswith("pend") else KEYS)
    value = value_for(random, key)
    cas = [some_cas(random, cas_of, key)] * (verb == "cas")
    return line(random, verb, key, random.choice(FLAGS), random.choice(TTLS), len(value), *cas,
                *noreply(random)) + value + b"\r\n"


def text_read(random, _):
    verb = random.choice([["get"], ["gets"], ["gat", 1000], ["gats", random.choice(TTLS)]])
    # memcached closes on a gat line of over 2048 bytes that arrives in pieces.
    count = random.choice([1, 1, 2, 7, 40 if len(verb) == 1 else 3])
    return line(random, *verb, *random.choices(KEYS + [b"absent"], k=count))


def text_change(random, _):
    key = random.choice(KEYS)
    words = random.choice([["delete", key], ["delete", key, 0], ["touch", key, random.choice(TTLS)],
                           ["incr", key, random.choice(NUMBERS)],
                           ["decr", key, random.choice(NUMBERS)]])
    return line(random, *words, *noreply(random))


def text_rarity(random, _):
    return random.choice([
        b"flush_all\r\n", b"flush_all 0 noreply\r\n", b"verbosity 0\r\n", b"bogus\r\n",
        b"GET a\r\n", b"incr n -1\r\n", b"incr n x noreply\r\n", b"touch a x\r\n", b"gat x a\r\n",
        b"set a 0 0 1\r\nxyz", b"set a 0 0 -1\r\n", b"delete " + b"k" * 251 + b"\r\n",
        b"stats bogus\r\n", b"mg a v v\r\n", b"mg a !\r\n", b"mg a Tx\r\n", b"ma n Dx\r\n",
        b"ms a 1 MX\r\nx\r\n", b"ms a 1 Fx\r\nx\r\n", b"ma n MX\r\n", b"mg ! b\r\n",
    ])


def meta_line(random, verb, key, length, *flags):
    # memcached remembers how a key was stored, so it is not asked to echo an encoded one.
    if verb != "ms" and "k" not in flags and len(key) < 100 and random.random() < 0.2:
        key, flags = base64.b64encode(key), [*flags, "b"]
    return line(random, verb, key, *length, *flags)


def meta_get(random, _):
    key = random.choice(KEYS)
    flags = some(random, "v", "v", "c", "f", "t", "k", "Oabc", "q", "u", "Lhint", "N1000",
                 f"T{random.choice(LIVE_TTLS)}",
                 *unless_number(key, "s", random.choice(["R100", "R20000"])))
    return meta_line(random, "mg", key, [], *dict.fromkeys(flags))


def meta_set(random, cas_of):
    mode = random.choice("SSSERAP")
    key = random.choice(TEXT_KEYS if mode in "AP" else KEYS)
    value = value_for(random, key)
    flags = some(random, "c", "k", "O1", "q", f"T{random.choice(TTLS)}",
                 f"F{random.choice(FLAGS)}", f"C{some_cas(random, cas_of, key)}",
                 *unless_number(key, "I"))
    return meta_line(random, "ms", key, [len(value)], f"M{mode}", *flags) + value + b"\r\n"


def meta_delete(random, cas_of):
    key = random.choice(KEYS)
    return meta_line(random, "md", key, [], *some(
        random, "k", "O2", "q", "T1000", f"C{some_cas(random, cas_of, key)}",
        *unless_number(key, "I")))


def meta_count(random, cas_of):
    key = random.choice(NUMBER_KEYS)
    return meta_line(random, "ma", key, [], *some(
        random, "v", "t", "c", "k", "O3", "N1000", f"J{random.choice(NUMBERS)}",
        f"D{random.choice(NUMBERS)}", f"M{random.choice('I+D-')}",
        f"C{some_cas(random, cas_of, key)}"))


def binary_fields(random, cas_of, key):
    cas = some_cas(random, cas_of, key)
    return {"opaque": random.getrandbits(31), "cas": cas if random.random() < 0.3 else 0}


def binary_store(random, cas_of):
    key = random.choice(KEYS)
    opcode = random.choice([wire.SET, wire.SETQ, wire.ADD, wire.ADDQ, wire.REPLACE, wire.REPLACEQ])
    return wire.store_packet(opcode, key, value_for(random, key), random.choice(FLAGS),
                             random.choice(LIVE_TTLS + [2592001]),
                             **binary_fields(random, cas_of, key))


def binary_join(random, cas_of):
    key = random.choice(TEXT_KEYS)
    opcode = random.choice([wire.APPEND, wire.APPENDQ, wire.PREPEND, wire.PREPENDQ])
    return wire.packet(opcode, key, value_for(random, key), **binary_fields(random, cas_of, key))


def binary_keyed(random, cas_of):
    key = random.choice(KEYS)
    opcode = random.choice([wire.GET, wire.GETQ, wire.GETK, wire.GETKQ, wire.DELETE, wire.DELETEQ,
                            wire.TOUCH, wire.GAT, wire.GATQ, wire.GATK, wire.GATKQ])
    extras = struct.pack("!I", random.choice(LIVE_TTLS)) if opcode >= wire.TOUCH else b""
    return wire.packet(opcode, key, extras=extras, **binary_fields(random, cas_of, key))


def binary_count(random, cas_of):
    key = random.choice(NUMBER_KEYS)
    extras = struct.pack("!QQI", random.choice(NUMBERS), random.choice(NUMBERS),
                         random.choice([0, 1000, 2**32 - 1]))
    return wire.packet(random.choice([wire.INCR, wire.INCRQ, wire.DECR, wire.DECRQ]), key,
                       extras=extras, **binary_fields(random, cas_of, key))


def binary_rarity(random, _):
    return random.choice([
        wire.packet(wire.FLUSH), wire.packet(wire.FLUSHQ, extras=bytes(4)), wire.packet(wire.NOOP),
        wire.packet(0x7f), wire.packet(wire.STAT, b"bogus"), wire.packet(0x20),
    ])


TEXT = 4 * [text_store, text_read, text_change] + [text_rarity]
MAKERS = {
    "text": TEXT,
    "meta": TEXT + 6 * [meta_get, meta_get, meta_set, meta_delete, meta_count],
    "binary": 4 * [binary_store, binary_join, binary_keyed, binary_keyed, binary_count]
    + [binary_rarity],
}
