// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The replies that a connection's socket has not taken yet. A large value among them is kept as a
// reference to its item and not as a copy, so that a slow reader costs little memory. An empty
// queue has no memory at all.

#pragma once

#include "cache/value_ref.h"
#include "common/base/byte_queue.h"

// Zero it to start.
struct send_queue {
	struct byte_queue text; // everything but the referenced value
	size_t lead_bytes; // of the text, in front of that value
	struct value_ref value;
};

static inline size_t send_queue_length(const struct send_queue *queue) {
	return byte_queue_length(&queue->text) + queue->value.remaining_bytes;
}

// Takes a reference to the large value that ended a turn's `output`, if one did. The worker has
// been online since the value was written there.
void send_queue_refer_to_value(struct send_queue *queue, struct cache *cache,
			       const struct buffer *output);
// Call it next, on a queue with no text. Keeps what follows the first `sent_bytes` of that output.
// False if memory is short.
bool send_queue_keep_rest(struct send_queue *queue, const struct buffer *output, size_t sent_bytes);

// The first bytes, which may be put together in `scratch`. Empty if the value could not be
// copied when its item went away, for lack of memory.
struct span send_queue_peek(struct send_queue *queue, struct buffer scratch);
void send_queue_consume(struct send_queue *queue, size_t count);
void send_queue_clear(struct send_queue *queue);
