// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What a client counts. docs/library.md says what each means.

#pragma once

#include <stdint.h>

#define CLIENT_COUNTERS(X)     \
	X(hits)                \
	X(misses)              \
	X(reads_udp)           \
	X(reads_tcp)           \
	X(lost)                \
	X(unavailable)         \
	X(timeouts)            \
	X(udp_requests)        \
	X(udp_keys)            \
	X(udp_requests_lost)   \
	X(udp_strays)          \
	X(udp_keys_to_tcp)     \
	X(window_keys)         \
	X(tcp_commands)        \
	X(tcp_connects)        \
	X(tcp_retries)         \
	X(router_writes)       \
	X(server_failures)     \
	X(server_recoveries)   \
	X(replica_failovers)   \
	X(gutter_reads)        \
	X(fallback_reads)      \
	X(deletes_queued)      \
	X(deletes_replayed)    \
	X(deletes_dropped)     \
	X(deletes_waiting)     \
	X(overflow_flushes)    \
	X(loader_calls)        \
	X(loads)               \
	X(master_loads)        \
	X(fills)               \
	X(fills_refused)       \
	X(lease_waits)         \
	X(stale_values)        \
	X(warm_copies)         \
	X(warm_copies_refused) \
	X(replica_repairs)     \
	X(writes_pending)      \
	X(late_bytes)          \
	X(late_refusals)       \
	X(local_hits)          \
	X(local_bytes)

struct client_counters {
#define COUNTER_FIELD(name) uint64_t name;
	CLIENT_COUNTERS(COUNTER_FIELD)
};

// And of each server.
#define SERVER_COUNTERS(X)   \
	X(up)                \
	X(failures)          \
	X(reads_udp)         \
	X(reads_tcp)         \
	X(udp_requests)      \
	X(udp_requests_lost) \
	X(spool_bytes)       \
	X(needs_flush)

struct server_counters {
	SERVER_COUNTERS(COUNTER_FIELD)
};
