// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The self-test's own items, and the requests that read them. A few hundred small items combine
// into a request or a reply of any length, so the test takes little from a cache that is in use.

#pragma once

#include "bench/load/pipeline.h"

#define ITEMS_PREFIX_LIMIT_BYTES 64
// `mn` and `MN`, with the line's end. No command or reply is shorter.
#define LEAST_TEXT_BYTES 4

struct items {
	struct pipeline pipeline;
	char prefix[ITEMS_PREFIX_LIMIT_BYTES + KEY_DIGITS + 2]; // the user's, and a random word
	uint64_t lease_count; // each lease takes a new key
};

// A request's text, and the only right reply to it.
struct exchange_text {
	struct buffer request, reply;
	unsigned key_count;
};

int items_open(struct items *items, const char *server,
	       const struct credential_settings *credentials, const char *prefix, uint64_t ttl_s,
	       struct error *error);
int items_store(struct items *items, struct error *error);

// Reads the items over TCP, and counts those that are no longer as they were stored.
int items_count_missing(struct items *items, uint64_t *count, struct error *error);

// Deletes the one item that compose_get() asks for. It comes last, since other requests use it too.
int items_delete_one(struct items *items, struct error *error);
int items_delete_all(struct items *items, struct error *error);

// Appends to both texts. Each composer says what `length` is the length of.
typedef void composer(struct items *items, size_t length, struct exchange_text *text);

// A get of one item, before and after items_delete_one(). They ignore `length`.
composer compose_get, compose_deleted_get;
// A request of that length, with a short reply.
composer compose_request;
// A short request, with a reply of that length.
composer compose_reply;
// A request that wins a lease, of that length or else as short as it can be.
composer compose_lease;
