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

const struct dialect *dialect_of(enum dialect_name name);
