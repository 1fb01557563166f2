// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The lookup-and-reply core of both planes: every request that can be answered without a write.
// Given a fixed buffer it takes no lock and allocates nothing (invariant 3).

#pragma once

#include "common/proto/meta.h"
#include "common/proto/reply.h"

// One key of a get or gets; reply_end() follows the last. The key is not read once the output is
// written, so the reply may overwrite the request.
static inline void answer_get(struct reader *reader, struct span key, uint64_t hash, bool with_cas,
			      struct buffer *output) {
	const struct item *item = reader_get(reader, key, hash);
	if (LIKELY(item != NULL))
		reply_value(output, reader->store, item, with_cas);
}

// The rest return false, with nothing written or counted, if the request needs the control plane.
// Their output must not overlap the request.

// Whether a live value, which may be NULL, waits for a fill from the client that `mg` told W.
static inline bool item_has_meta_lease(const struct item *item) {
	return item != NULL && item_awaits_fill(item) && (item_state(item) & STATE_WON);
}

// False if a lease is to be granted, or a meta lease to be given a time limit.
bool answer_lease_get(struct reader *reader, struct span key, struct buffer *output);

// False for T and l, for a miss with N, and where a stale value or R would make a winner.
bool answer_meta_get(struct reader *reader, const struct meta *meta, struct buffer *output);

// Any request that parsed. False also for all of ACCESS_WRITE and ACCESS_STREAM.
bool answer_request(struct reader *reader, const struct request *request, struct buffer *output);
