// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Bytes under construction. An append that does not fit sets `overflowed`, so a writer may append
// a whole reply and check once.

#pragma once

#include "common/base/macros.h"
#include "common/base/span.h"

struct buffer {
	char *data;
	size_t length;
	size_t capacity;
	size_t limit; // the most that capacity may grow to
	bool overflowed;
	// The owner may let a writer leave one gap of at least this length unwritten; 0 if not. The
	// gap still holds older bytes, so the owner must fill it or send its source in its place.
	size_t least_gap_bytes;
	const void *gap_source; // what belongs in the gap, or NULL if there is no gap
	size_t gap_offset;
};

// A buffer in the caller's memory. It never allocates.
static inline struct buffer buffer_fixed(char *storage, size_t capacity) {
	return (struct buffer){.data = storage, .capacity = capacity, .limit = capacity};
}

// A buffer on the heap. End it with buffer_free().
static inline struct buffer buffer_growing(size_t limit) {
	return (struct buffer){.limit = limit};
}

// Releases a growing buffer's memory and leaves it empty and usable.
void buffer_free(struct buffer *buffer);

// Makes room for `count` more bytes, or sets `overflowed`.
bool buffer_grow(struct buffer *buffer, size_t count);

// Lengthens the buffer by `count` bytes for the caller to fill. NULL if they do not fit.
static inline char *buffer_extend(struct buffer *buffer, size_t count) {
	if (UNLIKELY(count > buffer->capacity - buffer->length) && !buffer_grow(buffer, count))
		return NULL;
	buffer->length += count;
	return buffer->data + buffer->length - count;
}

static inline void buffer_append(struct buffer *buffer, struct span bytes) {
	char *target = bytes.length > 0 ? buffer_extend(buffer, bytes.length) : NULL;
	if (LIKELY(target != NULL))
		memcpy(target, bytes.data, bytes.length);
}

// Drops everything past `length`, and forgets an overflow and a gap in what it drops.
static inline void buffer_truncate(struct buffer *buffer, size_t length) {
	buffer->length = length;
	buffer->overflowed = false;
	if (buffer->gap_offset >= length)
		buffer->gap_source = NULL;
}

static inline struct span buffer_span(const struct buffer *buffer) {
	return (struct span){buffer->data, buffer->length};
}

void buffer_append_unsigned(struct buffer *buffer, uint64_t number);
PRINTF_LIKE(2) void buffer_append_format(struct buffer *buffer, const char *format, ...);

// Appends bytes so that a terminal shows them as text: \xNN for all but printable ASCII.
void buffer_append_escaped(struct buffer *buffer, struct span bytes);
