// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The addresses that clients write to, and whether each can still be reached: it is on an
// interface, and that interface has a carrier.

#pragma once

#include "common/base/buffer.h"
#include "common/store/layout.h"
#include "server/listeners.h"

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
struct address_watch {
	pthread_mutex_t lock;
	struct run_record *run; // keeps the used addresses for the next start
	_Atomic size_t count;
	struct watched_address addresses[NETWORK_LIST_LIMIT];
};

// Starts with the addresses of the TCP sockets, and those that clients used in earlier runs.
void address_watch_init(struct address_watch *watch, const struct listeners *listeners,
			struct run_record *run);
// Adds the address that a connection was made to.
void address_watch_add_connection(struct address_watch *watch, int descriptor);

// Looks at the interfaces. True, with the address, when an outage reaches `limit_ms`, and again
// when that outage ends: values may have been written through other addresses meanwhile.
bool address_watch_poll(struct address_watch *watch, uint64_t limit_ms, struct in6_addr *address);

// Appends a line for each address of --listen that was reachable and is not now.
void address_watch_describe(struct address_watch *watch, struct buffer *faults);
