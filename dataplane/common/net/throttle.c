// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/net/throttle.h"

#include <stdatomic.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define ACCOUNT_COUNT 65536
#define NS_PER_MS 1000000ULL
#define NS_PER_SECOND 1000000000ULL

struct throttle {
	uint64_t bytes_per_second;
	uint64_t hash_seed;
	// When each account will have paid for what it has drawn. Writers: all threads, by
	// exchange.
	_Atomic uint64_t paid_at_ns[ACCOUNT_COUNT];
};

struct throttle *throttle_create(uint64_t bytes_per_second) {
	struct throttle *throttle = calloc(1, sizeof(*throttle));
	if (throttle != NULL) {
		throttle->bytes_per_second = bytes_per_second;
		arc4random_buf(&throttle->hash_seed, sizeof(throttle->hash_seed));
	}
	return throttle;
}

static _Atomic uint64_t *account_of(struct throttle *throttle, const struct in6_addr *source) {
	uint64_t hash = XXH3_64bits_withSeed(source, sizeof(*source), throttle->hash_seed);
	return &throttle->paid_at_ns[hash % ACCOUNT_COUNT];
}

bool throttle_allows(struct throttle *throttle, const struct in6_addr *source, uint64_t now_ms) {
	return atomic_load_explicit(account_of(throttle, source), memory_order_relaxed) <
	       now_ms * NS_PER_MS + NS_PER_SECOND;
}

void throttle_charge(struct throttle *throttle, const struct in6_addr *source, uint64_t now_ms,
		     uint64_t bytes) {
	_Atomic uint64_t *account = account_of(throttle, source);
	uint64_t now_ns = now_ms * NS_PER_MS;
	uint64_t cost_ns = bytes * NS_PER_SECOND / throttle->bytes_per_second;
	uint64_t paid_at_ns = atomic_load_explicit(account, memory_order_relaxed);
	while (!atomic_compare_exchange_weak(account, &paid_at_ns,
					     (paid_at_ns > now_ns ? paid_at_ns : now_ns) + cost_ns))
		continue;
}
