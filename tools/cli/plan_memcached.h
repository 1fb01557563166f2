// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What a plan takes over from a memcached's settings, and what it drops.

#pragma once

#include "cli/plan_memcached_file.h"
#include "common/config/control_settings.h"

// Zero it to start, and end it with inherited_free(), also after a failure.
struct inherited {
	struct memcached_file file;
	struct control_settings settings; // as the file's flags leave them
	struct buffer extended; // the words of -o that are kept, with commas between
};

int inherited_load(struct inherited *inherited, const char *path, struct error *error);
void inherited_free(struct inherited *inherited);

// The port for gets: memcached's for UDP, or else its TCP port, where clients look for it.
uint64_t inherited_udp_port(const struct inherited *inherited);

// Whether memcached's -l already has this address, or a wildcard for it.
bool inherited_listens_at(const struct inherited *inherited, const struct in6_addr *address);

// Prints keys of [memlane], and comments on the rest. The size and the UDP port are the caller's.
void inherited_print(const struct inherited *inherited);
