// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Every counter of the server, as a row with its name and its help. To add one, put a row at the
// END of the table that fits, and call COUNT() where the event happens. `stats` and the metrics
// will then show it.
//
// Each thread counts in a set of its own, and the control plane adds the sets up when asked. The
// lcores' sets are in the store, so a row's position is part of its format. Never move a row.

#pragma once

#include "common/base/histogram.h"
#include "common/store/bounds.h"

#include <stdatomic.h>
#include <stdint.h>

// Lookups, and the cache's own work.
#define CACHE_COUNTERS(X)                                                                    \
	X(get_hits, "keys that a retrieval found")                                           \
	X(get_misses, "keys that a retrieval did not find")                                  \
	X(get_expired, "misses on a value whose time had run out")                           \
	X(get_flushed, "misses on a value that flush_all had ended")                         \
	X(lease_waits, "misses told to wait for another client's lease")                     \
	X(lease_grants, "leases granted")                                                    \
	X(lease_fills, "lease holders' values stored")                                       \
	X(lease_fills_refused, "fills refused for a void token, a hold-off or a tombstone")  \
	X(holdoff_refusals, "writes refused during a delete's hold-off")                     \
	X(version_refusals, "writes and deletes refused by a higher version or a tombstone") \
	X(total_items, "values stored")                                                      \
	X(evictions, "live values dropped to make room")                                     \
	X(guard_evictions, "hold-offs and tombstones dropped to make room")                  \
	X(reclaimed, "expired or flushed values freed")                                      \
	X(expired_unfetched, "values that expired without a read")                           \
	X(evicted_unfetched, "values evicted without a read")                                \
	X(ghost_hits, "values stored again soon after their eviction")                       \
	X(slabs_moved, "pages emptied for another size class or pool")                       \
	X(slab_reassign_rescues, "items copied out of a page that was being emptied")        \
	X(store_too_large, "values refused for their size")                                  \
	X(store_no_memory, "writes refused for lack of memory")                              \
	X(grace_periods, "waits for every reader that completed")                            \
	X(grace_stalls, "times that the data plane failed to finish a grace period in time") \
	X(moves_to_warm, "items that eviction kept for having been read")                    \
	X(evicted_active, "values evicted despite a read, so that a write did not wait")     \
	X(crawler_items_checked, "chunks looked at in search of expired or flushed items")   \
	X(holdoff_overflows, "deletes that got no hold-off because their pool had too many")

// What becomes of packets and datagrams. Every request ends in exactly one way:
//   udp_requests = udp_answered_* + udp_handed_off + udp_dropped_*
#define UDP_COUNTERS(X)                                                                           \
	X(udp_requests, "datagrams received by either plane")                                     \
	X(udp_answered_dataplane, "requests that an lcore answered")                              \
	X(udp_answered_control, "requests answered from the control plane's own socket")          \
	X(udp_handed_off, "requests that an lcore passed to the control plane")                   \
	X(udp_dropped_malformed, "packets with a broken IP, UDP or frame header")                 \
	X(udp_dropped_checksum, "packets with a wrong checksum")                                  \
	X(udp_dropped_foreign, "packets for another address, port or protocol, and fragments")    \
	X(udp_dropped_bad_source, "requests from a broadcast, multicast or null address or port") \
	X(udp_dropped_not_allowed, "requests from outside the allow-list")                        \
	X(udp_dropped_multipart, "requests that claim to span several datagrams")                 \
	X(udp_dropped_not_request, "datagrams that hold no command, such as reflected replies")   \
	X(udp_dropped_rate_limited,                                                               \
	  "requests from a source that is over its limit of reply bytes")                         \
	X(udp_dropped_control_silent, "requests that came while the control plane was silent")    \
	X(udp_dropped_handoff_full, "requests that did not fit in a ring to the control plane")   \
	X(udp_dropped_no_buffer, "requests whose reply found no packet buffers")                  \
	X(udp_dropped_transmit, "requests whose reply the transmit queue or the socket refused")  \
	X(udp_handoffs_answered, "handed-off requests that the control plane answered")           \
	X(udp_handoffs_lost, "handed-off requests whose reply the control plane could not send")  \
	X(udp_refused_too_large, "requests answered with an error for their keys or reply size")  \
	X(udp_bytes_read, "bytes of admitted requests, without the frame header")                 \
	X(udp_bytes_written, "bytes of replies, without the frame headers")                       \
	X(dataplane_bursts, "polls that brought at least one packet")                             \
	X(dataplane_busy_us, "microseconds that lcores spent on packets")                         \
	X(dataplane_turns, "turns of the polling loop, which show that an lcore is alive")        \
	X(udp_dropped_overload, "requests shed so that a flood leaves room for TCP")              \
	X(udp_replies_fragmented, "replies that an lcore cut into IP fragments for a small MTU")

// The control plane's commands, under memcached's names.
#define COMMAND_COUNTERS(X)                                                                 \
	X(cmd_set, "storage commands")                                                      \
	X(cmd_flush, "flush_all commands")                                                  \
	X(cmd_touch, "keys given a new TTL by touch, gat or mg, or not found for it")       \
	X(cmd_meta, "me commands")                                                          \
	X(delete_hits, "deletes that removed a value")                                      \
	X(delete_misses, "deletes that removed none")                                       \
	X(incr_hits, "increments of a value")                                               \
	X(incr_misses, "increments that found no value")                                    \
	X(decr_hits, "decrements of a value")                                               \
	X(decr_misses, "decrements that found no value")                                    \
	X(cas_hits, "conditional writes whose CAS matched")                                 \
	X(cas_misses, "conditional writes that found no value")                             \
	X(cas_badval, "conditional writes whose CAS did not match")                         \
	X(touch_hits, "values given a new TTL")                                             \
	X(touch_misses, "keys not found for a new TTL")                                     \
	X(bad_commands, "requests that were unknown, malformed or too long")                \
	X(udp_commands_refused, "writes, stats and dumps refused because they came by UDP") \
	X(cmd_flush_prefix, "flush_prefix commands, each of which is one step of a walk")

// The control plane's connections.
#define CONNECTION_COUNTERS(X)                                                                    \
	X(total_connections, "connections accepted")                                              \
	X(rejected_connections, "connections turned away at the limit")                           \
	X(listen_disabled_num, "times that accepting stopped for lack of descriptors or memory")  \
	X(bytes_read, "bytes received on connections")                                            \
	X(bytes_written, "bytes sent on connections")                                             \
	X(conn_yields, "turns that a connection ended with work left, to let others have theirs") \
	X(idle_kicks, "connections closed for their silence")                                     \
	X(buffer_refusals, "unfinished requests refused for their length, or for stalling")       \
	X(buffer_kicks, "connections closed at the buffer limit for not reading their replies")   \
	X(buffer_waits, "long requests that had to wait for memory at the buffer limit")          \
	X(auth_cmds, "attempts to log in")                                                        \
	X(auth_errors, "attempts to log in that failed")                                          \
	X(ssl_handshake_errors, "TLS handshakes that failed")                                     \
	X(ssl_proto_errors, "connections closed for a bad TLS record")                            \
	X(ssl_new_sessions, "TLS handshakes that resumed no session")                             \
	X(login_timeouts, "connections closed for not finishing a handshake or a login")

#define ALL_COUNTERS(X) CACHE_COUNTERS(X) UDP_COUNTERS(X) COMMAND_COUNTERS(X) CONNECTION_COUNTERS(X)

// Each table has a fixed range, so that a new row in one does not move the rows of another.
#define COUNTER_TABLE_ROWS 48
#define COUNTER_LIMIT (4 * COUNTER_TABLE_ROWS)

// clang-format off
#define COUNTER_ENUMERATOR(name, help) COUNTER_##name,
enum counter {
	CACHE_COUNTERS(COUNTER_ENUMERATOR) CACHE_COUNTERS_END,
	UDP_COUNTERS_START = COUNTER_TABLE_ROWS - 1,
	UDP_COUNTERS(COUNTER_ENUMERATOR) UDP_COUNTERS_END,
	COMMAND_COUNTERS_START = 2 * COUNTER_TABLE_ROWS - 1,
	COMMAND_COUNTERS(COUNTER_ENUMERATOR) COMMAND_COUNTERS_END,
	CONNECTION_COUNTERS_START = 3 * COUNTER_TABLE_ROWS - 1,
	CONNECTION_COUNTERS(COUNTER_ENUMERATOR) CONNECTION_COUNTERS_END,
};
// clang-format on

_Static_assert(CACHE_COUNTERS_END <= COUNTER_TABLE_ROWS &&
		       UDP_COUNTERS_END <= 2 * COUNTER_TABLE_ROWS &&
		       COMMAND_COUNTERS_END <= 3 * COUNTER_TABLE_ROWS &&
		       CONNECTION_COUNTERS_END <= COUNTER_LIMIT,
	       "a counter table has outgrown its range");

// Writer: the thread that owns the set. Nothing ever resets it.
struct counters {
	_Atomic uint64_t named[COUNTER_LIMIT];
	_Atomic uint64_t class_hits[CLASS_LIMIT];
	_Atomic uint64_t pool_hits[POOL_LIMIT];
	_Atomic uint64_t pool_misses[POOL_LIMIT];
	// The time that requests took, from the thread's first sight of them until their replies
	// were ready.
	struct histogram read_latency; // of keys, on connections
	struct histogram write_latency;
	struct histogram datagram_latency; // until the replies were sent
};

// A counter has one writer, so a plain load and store will do in place of a slower atomic add.
static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount) {
	uint64_t sum = atomic_load_explicit(counter, memory_order_relaxed) + amount;
	atomic_store_explicit(counter, sum, memory_order_relaxed);
}

#define COUNT_MANY(counters, name, amount) counter_add(&(counters)->named[COUNTER_##name], amount)
#define COUNT(counters, name) COUNT_MANY(counters, name, 1)
