// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Bytes that are added at the back and taken from the front, such as a socket's unparsed input.

#pragma once

#include "common/base/buffer.h"

// Add bytes with the buffer functions, on `bytes`. Those reuse the space of taken bytes only once
// the queue has emptied, so one that may never empty calls byte_queue_reserve() first. End a queue
// with byte_queue_free().
struct byte_queue {
	struct buffer bytes;
	size_t start; // those before it have been taken
};

static inline struct byte_queue byte_queue_growing(size_t limit_bytes) {
	return (struct byte_queue){.bytes = buffer_growing(limit_bytes)};
}

static inline size_t byte_queue_length(const struct byte_queue *queue) {
	return queue->bytes.length - queue->start;
}

// The bytes not yet taken.
static inline struct span byte_queue_span(const struct byte_queue *queue) {
	return (struct span){queue->bytes.data ? queue->bytes.data + queue->start : "",
			     byte_queue_length(queue)};
}

// Takes bytes off the front. Nothing moves, so a span of them lasts until the queue is added
// to, reserved in or resized.
static inline void byte_queue_consume(struct byte_queue *queue, size_t count) {
	queue->start += count;
	if (byte_queue_length(queue) == 0)
		queue->start = queue->bytes.length = 0;
}

// Makes space for at least `count` more bytes, reusing that of taken ones, and returns where it
// starts. NULL past the limit or if memory is short. A caller that fills the space itself, with
// recv() for example, then adds what it wrote to bytes.length.
char *byte_queue_reserve(struct byte_queue *queue, size_t count);

// Moves the bytes to the front of exactly `capacity` bytes of memory, for a caller that accounts
// for its memory. `capacity` is above 0 and holds them. False if memory is short.
bool byte_queue_resize(struct byte_queue *queue, size_t capacity);

// Releases the memory, and leaves the queue empty and usable.
void byte_queue_free(struct byte_queue *queue);
