// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The replies that a connection's socket has not taken yet. A large value among them is kept as a
// reference to its item, and not as a copy.

#pragma once

#include "cache/value_ref.h"
#include "common/base/buffer.h"
#include "server/backlog.h"

struct unsent {
	struct backlog text; // everything but the referenced value
	size_t lead_bytes; // of the text, in front of that value
	struct value_ref value;
};

static inline size_t unsent_length(const struct unsent *unsent) {
	return backlog_length(&unsent->text) + unsent->value.remaining_bytes;
}

// Takes a reference to the large value that ended a turn's `output`, if one did. The worker has
// been online since the value was written there.
void unsent_refer(struct unsent *unsent, struct cache *cache, const struct buffer *output);
// Then keeps what follows the first `sent_bytes` of that output. False if memory is short.
bool unsent_keep(struct unsent *unsent, const struct buffer *output, size_t sent_bytes);

// The first bytes, which may be put together in `scratch`. Empty if a value has been lost.
struct span unsent_peek(struct unsent *unsent, struct buffer scratch);
void unsent_consume(struct unsent *unsent, size_t count);
void unsent_clear(struct unsent *unsent);
