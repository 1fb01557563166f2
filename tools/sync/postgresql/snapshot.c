// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/postgresql/snapshot.h"

bool snapshot_shows(struct span snapshot, uint32_t xid) {
	uint64_t other;
	span_take_until(&snapshot, SPAN(":"));
	// Nothing from xmax on has ended.
	if (!span_to_unsigned(span_take_until(&snapshot, SPAN(":")), &other) ||
	    (int32_t)(xid - (uint32_t)other) >= 0)
		return false;
	while (snapshot.length > 0)
		if (span_to_unsigned(span_take_until(&snapshot, SPAN(",")), &other) &&
		    (uint32_t)other == xid)
			return false;
	return true;
}
