// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What `watch` can show, and the line for each event. A line has memcached's fields in memcached's
// order, and then memlane's own.

#pragma once

#include "cache/cache.h"
#include "common/base/buffer.h"

// X(enumerator, the word that asks for it)
#define WATCH_KINDS(X)                   \
	X(FETCHERS, "fetchers")          \
	X(MUTATIONS, "mutations")        \
	X(DELETIONS, "deletions")        \
	X(DELETE_MISSES, "deletemisses") \
	X(EVICTIONS, "evictions")        \
	X(CONNEVENTS, "connevents")

#define WATCH_ENUMERATOR(enumerator, word) WATCH_##enumerator,
enum watch_kind {
	WATCH_KINDS(WATCH_ENUMERATOR) WATCH_KIND_COUNT,
};

struct watch_event {
	uint64_t time_us; // since 1970; watch_publish() fills in this and the id
	uint64_t id;
	// These two are string literals. For a connection, `status` is why it closed, or NULL if it
	// is new.
	const char *command;
	const char *status;
	int64_t ttl_s;
	uint32_t age_s; // of an evicted value
	uint8_t kind; // an enum watch_kind
	bool was_fetched; // of an evicted value
	bool is_sampled; // an lcore's read
	// A deletion with no key is a flush_all. It is last, since only the key's bytes are copied.
	struct key_sample request;
};

#define WATCH_EVENT_HEADER_BYTES (offsetof(struct watch_event, request) + SAMPLE_HEADER_BYTES)

void watch_line_print(const struct watch_event *event, const struct cache *cache,
		      struct buffer *lines);
// Tells a watcher that it has been carried across a restart, and has missed what happened in
// between.
void watch_line_print_restart(struct buffer *lines);
