// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/topology/dialect.h"

const struct dialect *dialect_of(enum dialect_name name) {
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
