// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the control plane's commands count, under memcached's names.

#pragma once

#define COMMAND_COUNTERS(X)                                                           \
	X(cmd_set, "storage commands")                                                \
	X(cmd_flush, "flush_all commands")                                            \
	X(cmd_touch, "keys given a new TTL by touch, gat or mg, or not found for it") \
	X(cmd_meta, "me commands")                                                    \
	X(delete_hits, "deletes that removed a value")                                \
	X(delete_misses, "deletes that removed none")                                 \
	X(incr_hits, "increments of a value")                                         \
	X(incr_misses, "increments that found no value")                              \
	X(decr_hits, "decrements of a value")                                         \
	X(decr_misses, "decrements that found no value")                              \
	X(cas_hits, "conditional writes whose CAS matched")                           \
	X(cas_misses, "conditional writes that found no value")                       \
	X(cas_badval, "conditional writes whose CAS did not match")                   \
	X(touch_hits, "values given a new TTL")                                       \
	X(touch_misses, "keys not found for a new TTL")                               \
	X(bad_commands, "requests that were unknown, malformed or too long")          \
	X(udp_commands_refused, "writes, stats and dumps refused because they came by UDP")
