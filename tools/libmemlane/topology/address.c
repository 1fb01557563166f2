// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/topology/address.h"

#include "common/base/macros.h"

#include <errno.h>

#define WEIGHT_LIMIT 1000000
#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:%"

int server_address_parse(struct host_port *name, uint32_t *weight, struct span text,
			 struct error *error) {
	struct span rest = text;
	uint64_t number = 1;
	if (!host_port_take(name, &rest, MEMCACHED_PORT) ||
	    name->host[strspn(name->host, HOST_LETTERS)] != '\0' ||
	    (rest.length > 0 &&
	     (rest.data[0] != ':' || !span_to_unsigned(span_skip(rest, 1), &number))) ||
	    number == 0 || number > WEIGHT_LIMIT)
		return error_set(error, -EINVAL,
				 "'%.*s' is not a server; write HOST:PORT or [ADDRESS]:PORT, and "
				 "then :WEIGHT from 1 to %d if it has one",
				 (int)MIN(text.length, 80), text.data, WEIGHT_LIMIT);
	*weight = (uint32_t)number;
	return 0;
}
