// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Noticing that writes cannot reach a running server, and emptying the cache once that has lasted
// longer than --cold-after allows: the deletes that clients sent meanwhile are lost.
//
// Writes cannot arrive while an address that clients use is on no interface with a carrier, or
// while TCP passes through the data plane and that is down. The watch's lock guards its table of
// addresses, and no lock is taken under it.

#pragma once

#include "cache/cache.h"
#include "common/base/buffer.h"
#include "common/server/listeners.h"

#include <pthread.h>

struct watched_address {
	struct in6_addr address;
	bool is_configured; // --listen names it
	bool is_used; // a client has connected to it, so that its loss is an outage
	bool is_on_exception_port; // the data plane reports on those itself
	bool was_reachable; // at any time
	uint64_t lost_ms; // on the steady clock; 0 while it is reachable
	bool outage_counted; // the present outage has passed the limit
};

// Writer: the holder of `lock`.
struct outage_watch {
	pthread_mutex_t lock;
	struct run_record
		*run; // in the store's header; keeps the used addresses for the next start
	_Atomic size_t count;
	struct watched_address addresses[NETWORK_LIST_LIMIT];
};

// Starts with the addresses of the TCP sockets, and those that clients used in earlier runs.
void outage_watch_init(struct outage_watch *watch, const struct listeners *listeners,
		       struct run_record *run);
// Adds the address that a connection was made to.
void outage_watch_add_connection(struct outage_watch *watch, int descriptor);

// Looks for outages, and empties the cache if need be. The worker is offline.
void outage_watch_check(struct outage_watch *watch, struct cache_worker *worker);

// Appends a line for each address of --listen that was reachable and is not now.
void outage_watch_describe(struct outage_watch *watch, struct buffer *faults);
