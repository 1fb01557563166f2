// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What each kind of server or router understands.

#pragma once

#include <stdbool.h>

enum dialect_name {
	// The routers come first, in the order of ROUTER_TYPES.
	DIALECT_TWEMPROXY,
	DIALECT_MCROUTER,
	DIALECT_MEMCACHED_PROXY,
	DIALECT_MEMLANE,
	DIALECT_MEMCACHED,
};

#define ROUTER_TYPES "twemproxy|mcrouter|memcached-proxy"

struct dialect {
	const char *name;
	bool meta; // mg and ms, and with them the leases of `mg N`
	bool lease_get;
	bool holdoff;
	bool versions;
	bool wide_flags; // of 64 bits
	bool ketama; // a router that places keys as we do, so that reads can pass it by
};

static inline const struct dialect *dialect_of(enum dialect_name name) {
	static const struct dialect dialects[] = {
		[DIALECT_TWEMPROXY] = {"twemproxy", .ketama = true},
		[DIALECT_MCROUTER] = {"mcrouter", .lease_get = true, .holdoff = true,
				      .wide_flags = true},
		[DIALECT_MEMCACHED_PROXY] = {"memcached-proxy", .meta = true, .holdoff = true,
					     .versions = true},
		[DIALECT_MEMLANE] = {"memlane", .meta = true, .lease_get = true, .holdoff = true,
				     .versions = true, .wide_flags = true},
		[DIALECT_MEMCACHED] = {"memcached", .meta = true},
	};
	return &dialects[name];
}
