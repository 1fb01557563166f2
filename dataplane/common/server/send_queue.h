// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The replies that a connection's socket has not taken yet. A large value among them may be kept
// as a reference and not as a copy, so that a slow reader costs little memory. An empty queue
// has no memory at all.

#pragma once

#include "common/base/byte_queue.h"

// A reference to a value that the session's program keeps elsewhere.
struct queued_value {
	size_t remaining_bytes;
	// Copies the first `count` of the remaining bytes. False if the value has been lost.
	bool (*peek)(struct queued_value *value, char *target, size_t count);
	// Whether the reference has come to cost memory.
	bool (*has_copy)(struct queued_value *value);
	void (*close)(struct queued_value *value);
};

// Zero it to start.
struct send_queue {
	struct byte_queue text; // everything but the referenced value
	size_t lead_bytes; // of the text, in front of that value
	struct queued_value *value; // or NULL
};

static inline size_t send_queue_value_bytes(const struct send_queue *queue) {
	return queue->value != NULL ? queue->value->remaining_bytes : 0;
}

static inline size_t send_queue_length(const struct send_queue *queue) {
	return byte_queue_length(&queue->text) + send_queue_value_bytes(queue);
}

// Keeps what follows the first `sent_bytes` of a turn's output, in a queue with no text. If the
// queue has been given a value, that is the one at output->source_offset. False if memory is short.
bool send_queue_keep_rest(struct send_queue *queue, const struct buffer *output, size_t sent_bytes);
// `bytes` is not empty. False if memory is short.
bool send_queue_append(struct send_queue *queue, struct span bytes);

// The first bytes, which may be put together in `scratch`. Empty if the value could not be
// copied when its item went away, for lack of memory.
struct span send_queue_peek(struct send_queue *queue, struct buffer scratch);
void send_queue_consume(struct send_queue *queue, size_t count);
void send_queue_clear(struct send_queue *queue);
