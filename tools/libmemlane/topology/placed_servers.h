// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A plain list of servers with a placement, for programs that take both as flags.

#pragma once

#include <memlane.h>

#define PLACEMENT_NAMES                                                                  \
	"ketama|pymemcache|libmemcached|libmemcached-consistent|php-memcached-sessions|" \
	"php-memcache|php-memcache-sessions|dalli|gomemcache"

// As memlane_config_of_servers(). `placement` is one of PLACEMENT_NAMES, or NULL for the first.
struct memlane_config *config_of_placed_servers(const char *servers, const char *placement,
						struct memlane_error *error);
