// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The in-process cache. A new key gets in only if it has been read more often than those it would
// push out (TinyLFU), so a scan cannot displace the hot keys.

#pragma once

#include "libmemlane/keyset.h"

#include <sys/queue.h>

#define LOCAL_STRIPES 256

struct local_item {
	struct keyset_entry entry;
	TAILQ_ENTRY(local_item) link;
	uint64_t expires_ms;
	uint64_t flags;
	struct span value;
	char bytes[];
};

struct local_cache {
	size_t limit_bytes, used_bytes;
	struct keyset items;
	TAILQ_HEAD(, local_item) by_use; // the least recently used first
	uint8_t *sketch; // a count-min sketch of reads; NULL if the cache is off
	size_t sketch_mask, reads_since_halving;
	uint32_t writes[LOCAL_STRIPES]; // how many this client has begun, by their keys' hash
};

// False if memory is short. With a limit of 0 the calls below do nothing.
bool local_cache_open(struct local_cache *cache, size_t limit_bytes);
void local_cache_close(struct local_cache *cache);

// Counts a read of the key. NULL unless it holds a value that is still fresh.
const struct local_item *local_cache_get(struct local_cache *cache, const struct keyset_entry *key,
					 uint64_t now_ms);

// Take this before asking a server, and pass it to local_cache_offer(). If it has changed by then,
// this client has begun a write that may be newer than the server's answer, which is then not kept.
static inline uint32_t local_cache_stamp(const struct local_cache *cache,
					 const struct keyset_entry *key) {
	return cache->writes[key->hash % LOCAL_STRIPES];
}

void local_cache_offer(struct local_cache *cache, const struct keyset_entry *key, uint32_t stamp,
		       struct span value, uint64_t flags, uint64_t expires_ms);

void local_cache_note_write(struct local_cache *cache, const struct keyset_entry *key);
// The same for every key.
void local_cache_note_flush(struct local_cache *cache);
