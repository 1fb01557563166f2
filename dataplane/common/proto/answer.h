// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The lookup-and-reply core of both planes: every request that can be answered without a write.
// Given a fixed buffer it takes no lock and allocates nothing (invariant 3). The caller is an
// online RCU reader, and the output does not overlap the request.

#pragma once

#include "common/proto/meta_reply.h"
#include "common/store/lookup.h"

// Answers one batch of the keys of a get or gets, and takes them off the front of `keys`. It stops
// early, after at least one key, once the output is `pause_bytes` long. END is left to the caller.
void answer_keys(struct reader *reader, struct span *keys, bool with_cas, size_t pause_bytes,
		 struct buffer *output);

// The rest return false, with nothing written or counted, if the request needs a write.

// False if a lease is to be granted, or one that mg won is to be given a time limit.
bool answer_lease_get(struct reader *reader, const struct lookup *lookup, struct buffer *output);

// False for the flags T and l, for a miss with N, and where this client might win a lease.
bool answer_meta_get(struct reader *reader, const struct meta *meta, const struct lookup *lookup,
		     struct buffer *output);

// metaget, mn and version. False for any other command.
bool answer_request(struct reader *reader, const struct request *request, struct buffer *output);
