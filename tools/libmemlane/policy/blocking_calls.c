// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane_get(), memlane_fetch() and the other blocking calls, each a short use of a batch.

#include "libmemlane/policy/operation.h"

// Longer than a commit takes, or the value would expire and be filled again before it.
#define UPDATE_TTL_S 10

// Switches to the other batch. The previous call's results must last until this call's requests,
// which may point into them, have been copied.
static struct memlane_batch *call_begin(struct memlane_client *client) {
	struct memlane_batch *batch = client->calls[1];
	client->calls[1] = client->calls[0];
	client->calls[0] = batch;
	batch->options = (struct memlane_batch_options){0};
	return batch;
}

static enum memlane_status call_run(struct memlane_client *client, enum memlane_status added) {
	memlane_batch_clear(client->calls[1]);
	if (added == MEMLANE_OK)
		return memlane_batch_run(client->calls[0]);
	memlane_batch_clear(client->calls[0]);
	return added;
}

// A request that was refused has no result of its own. This gives it one, so that callers need not
// check for NULL.
static const struct memlane_result *result_or(const struct memlane_result *result,
					      enum memlane_status status) {
	static const struct memlane_result no_memory = {MEMLANE_NO_MEMORY, .key = "",
							.message = "out of memory"};
	static const struct memlane_result invalid = {
		MEMLANE_INVALID, .key = "",
		.message = "a key is 1 to 250 bytes with no space or control character, a request "
			   "is made with MEMLANE_REQUEST(), a fetch needs a loader, and a callback "
			   "may not block"};
	return result != NULL ? result : status == MEMLANE_NO_MEMORY ? &no_memory : &invalid;
}

enum memlane_status memlane_call(struct memlane_client *client,
				 const struct memlane_request *request,
				 const struct memlane_result **result) {
	const struct memlane_result *outcome = result_or(NULL, MEMLANE_INVALID);
	if (!client->is_processing) {
		struct memlane_batch *batch = call_begin(client);
		enum memlane_status status = call_run(client, memlane_batch_add(batch, request));
		outcome = result_or(memlane_batch_result(batch, 0), status);
	}
	if (result != NULL)
		*result = outcome;
	return outcome->status;
}

enum memlane_status memlane_get(struct memlane_client *client, const char *key,
				const struct memlane_result **result) {
	return memlane_call(client, MEMLANE_REQUEST(.verb = MEMLANE_GET, .key = key), result);
}

enum memlane_status memlane_set(struct memlane_client *client, const char *key, const void *value,
				size_t value_length, uint32_t ttl_s) {
	return memlane_call(client,
			    MEMLANE_REQUEST(.verb = MEMLANE_SET, .key = key, .value = value,
					    .value_length = value_length, .ttl_s = ttl_s),
			    NULL);
}

enum memlane_status memlane_delete(struct memlane_client *client, const char *key) {
	return memlane_call(client, MEMLANE_REQUEST(.verb = MEMLANE_DELETE, .key = key), NULL);
}

static enum memlane_status add_keys(struct memlane_batch *batch, enum memlane_verb verb,
				    const char *const *keys, size_t count) {
	enum memlane_status status = batch != NULL ? MEMLANE_OK : MEMLANE_NO_MEMORY;
	for (size_t i = 0; i < count && status == MEMLANE_OK; i++)
		status = memlane_batch_add(batch, MEMLANE_REQUEST(.verb = verb, .key = keys[i]));
	return status;
}

enum memlane_status memlane_fetch(struct memlane_client *client, const char *const *keys,
				  size_t count, memlane_loader *loader, void *context,
				  const struct memlane_result **results) {
	enum memlane_status status = MEMLANE_INVALID;
	struct memlane_batch *batch = client->is_processing ? NULL : call_begin(client);
	if (batch != NULL) {
		batch->options.loader = loader;
		batch->options.context = context;
		status = call_run(client, add_keys(batch, MEMLANE_FETCH, keys, count));
	}
	for (size_t i = 0; i < count && results != NULL; i++)
		results[i] =
			result_or(batch != NULL ? memlane_batch_result(batch, i) : NULL, status);
	return status;
}

// memlane_batch_run() returns the first failure. If that is MEMLANE_QUEUED, look further: one key's
// queued delete must not hide another key's lost one.
static enum memlane_status run_deletes(struct memlane_batch *batch) {
	enum memlane_status status = memlane_batch_run(batch);
	for (size_t i = 0; i < batch->count && status == MEMLANE_QUEUED; i++) {
		enum memlane_status other = batch->operations[i]->result.status;
		if (other != MEMLANE_OK && other != MEMLANE_MISS)
			status = other;
	}
	return status;
}

// If the process dies between its commit and its deletes, the old values then expire soon. This is
// no more than a precaution, so the update goes on whatever becomes of it.
static void shorten_lives(struct memlane_client *client, const char *const *keys, size_t count) {
	struct memlane_batch *batch = memlane_batch_new(client, NULL);
	if (batch == NULL)
		return;
	for (size_t i = 0; i < count; i++)
		memlane_batch_add(batch, MEMLANE_REQUEST(.verb = MEMLANE_TOUCH, .key = keys[i],
							 .ttl_s = UPDATE_TTL_S));
	memlane_batch_run(batch);
	memlane_batch_free(batch);
}

// The deletes are built first, so that a bad key is found before the commit and not after it. They
// run even if the writer failed, since it may have committed all the same.
enum memlane_status memlane_update(struct memlane_client *client, const char *const *keys,
				   size_t count, memlane_writer *writer, void *context) {
	if (client->is_processing || writer == NULL)
		return MEMLANE_INVALID;
	struct memlane_batch *markers = memlane_batch_new(client, NULL);
	struct memlane_batch *deletes = memlane_batch_new(client, NULL);
	enum memlane_status status = add_keys(deletes, MEMLANE_DELETE, keys, count);
	if (status == MEMLANE_OK && client->home->markers != NULL &&
	    (status = add_keys(markers, MEMLANE_MARK, keys, count)) == MEMLANE_OK)
		status = memlane_batch_run(markers);
	if (status == MEMLANE_OK) {
		shorten_lives(client, keys, count);
		bool committed = writer(context);
		status = run_deletes(deletes);
		status = committed ? status : MEMLANE_CALLBACK_FAILED;
	}
	memlane_batch_free(markers);
	memlane_batch_free(deletes);
	return status;
}
