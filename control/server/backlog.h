// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Bytes that a connection keeps between turns, taken from the front. It has no memory while empty.

#pragma once

#include "common/base/span.h"

struct backlog {
	char *data;
	size_t start;
	size_t end;
	size_t capacity;
};

static inline size_t backlog_length(const struct backlog *backlog) {
	return backlog->end - backlog->start;
}

static inline struct span backlog_span(const struct backlog *backlog) {
	return (struct span){backlog->data ? backlog->data + backlog->start : "",
			     backlog_length(backlog)};
}

void backlog_clear(struct backlog *backlog);
void backlog_consume(struct backlog *backlog, size_t count);

// Moves the bytes to the front of exactly `capacity` bytes of memory. False if there is none.
bool backlog_resize(struct backlog *backlog, size_t capacity);

// Replaces the contents with a copy of `bytes`, which lie elsewhere. False if memory is short.
bool backlog_assign(struct backlog *backlog, struct span bytes);
