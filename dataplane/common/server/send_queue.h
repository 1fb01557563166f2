// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The replies that a connection's socket has not taken yet. A large value among them may be kept
// as a reference and not as a copy, so that only the kernel copies it and a slow reader costs
// little memory. An empty queue has no memory at all.

#pragma once

#include "common/base/byte_queue.h"

#include <sys/uio.h>

// A reference to a value that the session's program keeps elsewhere.
struct queued_value {
	size_t remaining_bytes;
	// Copies the first `count` of the remaining bytes. False if the value has been lost.
	bool (*peek)(struct queued_value *value, char *target, size_t count);
	// Points pieces at the first of the remaining bytes, and returns how many: none if the
	// value has been lost. They stay valid until give_back(). Nothing may block meanwhile.
	size_t (*borrow)(struct queued_value *value, void *session, struct iovec *pieces,
			 size_t capacity);
	void (*give_back)(void *session);
	// Whether the reference has come to cost memory.
	bool (*has_copy)(struct queued_value *value);
	void (*close)(struct queued_value *value);
};

static inline size_t pieces_length(const struct iovec *pieces, size_t count) {
	size_t length = 0;
	for (size_t i = 0; i < count; i++)
		length += pieces[i].iov_len;
	return length;
}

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

// Keeps what lies around the gap in a turn's output. The queue has no text, and has been given the
// value that belongs in the gap. False if memory is short.
bool send_queue_surround_value(struct send_queue *queue, const struct buffer *output);
// `bytes` is not empty. False if memory is short.
bool send_queue_append(struct send_queue *queue, struct span bytes);

// The first bytes, which may be put together in `scratch`. Empty if the value could not be
// copied when its item went away, for lack of memory.
struct span send_queue_peek(struct send_queue *queue, struct buffer scratch);
// The same without a copy. `capacity` is at least 3. Returns the number of pieces, which is 0 if
// the value is lost. Call send_queue_give_back() in any case, before the queue changes.
size_t send_queue_borrow(struct send_queue *queue, void *session, struct iovec *pieces,
			 size_t capacity);
void send_queue_give_back(struct send_queue *queue, void *session);
void send_queue_consume(struct send_queue *queue, size_t count);
void send_queue_clear(struct send_queue *queue);
