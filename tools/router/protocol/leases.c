// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "router/protocol/leases.h"

#include "common/base/clock.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MISS_LIMIT 1024
// The servers' default for how long a lease lasts.
#define LEASE_MS 10000

struct miss {
	struct keyset_entry entry;
	TAILQ_ENTRY(miss) link;
	uint64_t asked_ms;
	uint64_t client_number; // `server` is of that client's config
	const struct memlane_server *server; // that said so; NULL if none did, or not yet
	uint64_t token; // 0 if no lease was granted
	bool is_pending; // its batch has not ended
	char key[];
};

// A rewritten request's context points at one of these.
static char as_lease, as_plain_get, as_fill, as_delete;

void misses_init(struct misses *misses) {
	*misses = (struct misses){0};
	TAILQ_INIT(&misses->by_age);
}

// The seed keeps a client from choosing keys that share a bucket.
static struct keyset_entry entry_of(const struct misses *misses, const char *key, size_t length) {
	return (struct keyset_entry){.key = {key, length},
				     .hash = XXH3_64bits_withSeed(key, length, (uintptr_t)misses)};
}

static struct miss *find(struct misses *misses, const char *key, size_t length) {
	struct keyset_entry entry = entry_of(misses, key, length);
	return (struct miss *)keyset_find(&misses->keys, &entry);
}

static void forget(struct misses *misses, struct miss *miss) {
	if (miss == NULL)
		return;
	keyset_remove(&misses->keys, &miss->entry);
	TAILQ_REMOVE(&misses->by_age, miss, link);
	free(miss);
}

static bool is_recent(const struct miss *miss) {
	return clock_steady_ms() < miss->asked_ms + LEASE_MS;
}

static bool can_be_filled(const struct miss *miss, const struct router_service *service) {
	return miss != NULL && miss->server != NULL &&
	       miss->client_number == service->client_number && is_recent(miss);
}

static void remember(struct misses *misses, const struct router_service *service,
		     const struct memlane_request *request) {
	uint64_t now_ms = clock_steady_ms();
	struct miss *oldest =
		misses->keys.count == MISS_LIMIT ? TAILQ_FIRST(&misses->by_age) : NULL;
	struct miss *miss = malloc(sizeof(*miss) + request->key_length);
	if (miss == NULL || (oldest != NULL && is_recent(oldest)))
		misses->incomplete_until_ms = now_ms + LEASE_MS;
	forget(misses, oldest);
	if (miss == NULL)
		return;
	*miss = (struct miss){
		.asked_ms = now_ms, .client_number = service->client_number, .is_pending = true};
	memcpy(miss->key, request->key, request->key_length);
	miss->entry = entry_of(misses, miss->key, request->key_length);
	keyset_add(&misses->keys, &miss->entry);
	TAILQ_INSERT_TAIL(&misses->by_age, miss, link);
}

// A connection must not wait for a lease that it holds itself.
static void rewrite_get(struct misses *misses, const struct router_service *service,
			struct memlane_request *request) {
	struct miss *miss = find(misses, request->key, request->key_length);
	// On memcached a lease is an empty item, which the application must not see.
	request->options &= ~MEMLANE_AS_STORED;
	request->context = &as_plain_get;
	if ((miss != NULL && miss->is_pending) ||
	    (can_be_filled(miss, service) && miss->token != 0))
		return;
	forget(misses, miss);
	remember(misses, service, request);
	request->verb = MEMLANE_LEASE;
	request->context = &as_lease;
}

// A value that was loaded without a lease may be stale already, so it is never stored. Soon after
// the miss, it goes with a token that the server will refuse. Later, or if no server answered the
// get, it may as well be a new value as a fill, and only a delete is right for both.
static void rewrite_store(struct misses *misses, const struct router_service *service,
			  struct memlane_request *request) {
	struct miss *miss = find(misses, request->key, request->key_length);
	if (can_be_filled(miss, service)) {
		request->verb = MEMLANE_FILL;
		request->cas = miss->token != 0 ? miss->token : MEMLANE_NO_CAS;
		request->lease_server = miss->server;
		request->context = &as_fill;
	} else if (miss != NULL || clock_steady_ms() < misses->incomplete_until_ms) {
		request->verb = MEMLANE_DELETE;
		request->context = &as_delete;
	}
	forget(misses, miss);
}

static bool has_prefix(const struct option_list *prefixes, struct span key) {
	for (size_t i = 0; i < prefixes->count; i++)
		if (span_starts_with(key, span_of(prefixes->values[i])))
			return true;
	return false;
}

void leases_rewrite(struct misses *misses, const struct router_service *service,
		    struct memlane_request *request) {
	if (!has_prefix(service->lease_prefixes, (struct span){request->key, request->key_length}))
		return;
	if (request->verb == MEMLANE_GET)
		rewrite_get(misses, service, request);
	else if (request->verb == MEMLANE_SET || request->verb == MEMLANE_ADD)
		rewrite_store(misses, service, request);
	else if (request->verb == MEMLANE_GAT)
		request->options &= ~MEMLANE_AS_STORED;
}

void leases_note_result(struct misses *misses, const struct memlane_result *result) {
	if (result->context != &as_lease && result->context != &as_plain_get)
		return;
	struct miss *miss = find(misses, result->key, result->key_length);
	if (result->status == MEMLANE_OK || result->status == MEMLANE_NO_MEMORY) {
		forget(misses, miss);
	} else if (miss != NULL && result->context == &as_lease) {
		miss->is_pending = false;
		miss->server = result->status == MEMLANE_MISS ? result->server : NULL;
		miss->token = result->cas;
	}
}

bool leases_miss_is_outdated(struct misses *misses, const struct memlane_result *result) {
	return result->context == &as_plain_get && result->status == MEMLANE_MISS &&
	       find(misses, result->key, result->key_length) == NULL;
}

// A set that is not stored is reported as stored, as if it had been evicted at once. Django, for
// one, would otherwise delete the key, and with it the lease of the client that is loading it
// afresh.
enum memlane_status leases_status(enum memlane_verb verb, const struct memlane_result *result) {
	enum memlane_status status = result->status;
	bool is_dropped = result->context == &as_fill
				  ? status == MEMLANE_REFUSED
				  : result->context == &as_delete &&
					    (status == MEMLANE_OK || status == MEMLANE_MISS ||
					     status == MEMLANE_QUEUED);
	if (!is_dropped)
		return status;
	return verb == MEMLANE_SET ? MEMLANE_OK : MEMLANE_REFUSED;
}

// The writes of a batch carry on after it has been freed.
void misses_free(struct misses *misses, const struct router_service *service) {
	struct memlane_batch *releases =
		misses->keys.count > 0 ? memlane_batch_new(service->client, NULL) : NULL;
	for (struct miss *next = TAILQ_FIRST(&misses->by_age); next != NULL;) {
		struct miss *miss = next;
		next = TAILQ_NEXT(miss, link);
		if (releases != NULL && can_be_filled(miss, service) && miss->token != 0)
			memlane_batch_add(
				releases,
				MEMLANE_REQUEST(.verb = MEMLANE_RELEASE, .options = MEMLANE_ANY_KEY,
						.key = miss->key,
						.key_length = miss->entry.key.length,
						.cas = miss->token, .lease_server = miss->server));
		free(miss);
	}
	if (releases != NULL)
		memlane_batch_start(releases);
	memlane_batch_free(releases);
	keyset_free(&misses->keys);
}
