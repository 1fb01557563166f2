// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "fuzz/router/batches.h"

#include "common/base/assertions.h"
#include "common/base/span.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define REQUEST_LIMIT 1024

struct entry {
	enum memlane_verb verb;
	uint64_t hash;
	struct memlane_result result;
	char key[];
};

struct memlane_batch {
	struct memlane_client *client;
	bool is_started;
	size_t count;
	struct entry *entries[REQUEST_LIMIT];
};

// TTLs are left out, since those that are dates depend on the clock.
static uint64_t hash_of(const struct memlane_request *request) {
	uint64_t numbers[] = {request->verb, request->options, request->flags, request->cas,
			      request->delta};
	uint64_t hash = XXH64(numbers, sizeof(numbers), 0);
	hash = XXH64(request->key, request->key_length, hash);
	hash = XXH64(request->value, request->value_length, hash);
	return request->meta != NULL ? XXH64(request->meta, strlen(request->meta), hash) : hash;
}

static struct memlane_result result_of(const struct entry *entry,
				       const struct memlane_request *request) {
	static const enum memlane_status statuses[] = {
		MEMLANE_OK,   MEMLANE_OK,          MEMLANE_OK,           MEMLANE_MISS,
		MEMLANE_MISS, MEMLANE_REFUSED,     MEMLANE_NOT_NUMERIC,  MEMLANE_QUEUED,
		MEMLANE_LOST, MEMLANE_UNAVAILABLE, MEMLANE_SERVER_ERROR,
	};
	static const struct memlane_server server = {.name = "server"};
	static const char reply[] = "HD kkey b c7";
	enum memlane_status status = statuses[entry->hash % ARRAY_LENGTH(statuses)];
	return (struct memlane_result){
		.status = status,
		.key = entry->key,
		.key_length = request->key_length,
		.value = status == MEMLANE_OK ? entry->key : NULL,
		.value_length = status == MEMLANE_OK ? request->key_length : 0,
		.flags = entry->hash >> 32,
		.server = &server,
		.message = "failed",
		.context = request->context,
		.cas = entry->hash >> 61,
		.number = entry->hash,
		.reply = reply,
		.reply_length = strlen(reply),
	};
}

struct memlane_batch *memlane_batch_new(struct memlane_client *client,
					UNUSED const struct memlane_batch_options *options) {
	struct memlane_batch *batch = calloc(1, sizeof(*batch));
	ASSERT(batch != NULL);
	batch->client = client;
	client->batch_count++;
	return batch;
}

void memlane_batch_free(struct memlane_batch *batch) {
	if (batch == NULL)
		return;
	for (size_t i = 0; i < batch->count; i++)
		free(batch->entries[i]);
	batch->client->batch_count--;
	free(batch);
}

// A key that ends in `!` stands for those that the library refuses.
enum memlane_status memlane_batch_add(struct memlane_batch *batch,
				      const struct memlane_request *request) {
	ASSERT(!batch->is_started && batch->count < REQUEST_LIMIT);
	ASSERT(request->key_length <= MEMLANE_KEY_LIMIT_BYTES);
	ASSERT((request->key_length == 0) == (request->verb == MEMLANE_FLUSH_ALL));
	// Such a line would put a connection that all clients share out of step.
	ASSERT(request->meta == NULL || strchr(request->meta, '\n') == NULL);
	if (request->key_length > 0 && request->key[request->key_length - 1] == '!')
		return MEMLANE_INVALID;
	struct entry *entry = calloc(1, sizeof(*entry) + request->key_length + 1);
	ASSERT(entry != NULL);
	memcpy(entry->key, request->key, request->key_length);
	entry->verb = request->verb;
	entry->hash = hash_of(request);
	entry->result = result_of(entry, request);
	batch->entries[batch->count++] = entry;
	return MEMLANE_OK;
}

enum memlane_status memlane_batch_start(struct memlane_batch *batch) {
	struct memlane_client *client = batch->client;
	ASSERT(!batch->is_started);
	batch->is_started = true;
	for (size_t i = 0; i < batch->count; i++) {
		struct entry *entry = batch->entries[i];
		if (entry->verb != MEMLANE_GET && entry->verb != MEMLANE_LEASE &&
		    entry->verb != MEMLANE_GAT)
			client->writes_hash =
				XXH64(&entry->hash, sizeof(entry->hash), client->writes_hash);
		else if (i > 0 && client->left_over_interval != 0 &&
			 i % client->left_over_interval == 0)
			entry->result.status = MEMLANE_NO_MEMORY;
	}
	return MEMLANE_OK;
}

size_t memlane_batch_count(const struct memlane_batch *batch) {
	return batch->count;
}

const struct memlane_result *memlane_batch_result(const struct memlane_batch *batch, size_t index) {
	ASSERT(batch->is_started);
	return index < batch->count ? &batch->entries[index]->result : NULL;
}
