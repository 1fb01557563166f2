// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// get, gets, gat and gats, a few keys at a time, so that a slow reader holds back the reply
// rather than letting it pile up.

#include "protocol/text.h"

// The lookups of a batch overlap their cache misses.
#define BATCH_KEYS 16
// What counts as one request of a turn.
#define STEP_BATCHES 8

struct batch {
	size_t count;
	struct span keys[BATCH_KEYS];
	uint64_t hashes[BATCH_KEYS];
};

void multiget_start(struct session *session, const struct request *request) {
	const char *keys_end = request->arguments.data + request->arguments.length;
	session->multiget = (struct multiget){
		.command = request->command,
		.exptime = request->exptime,
		.deadline_s = cache_deadline_s(session->worker, request->exptime),
		.keys_bytes = (size_t)(keys_end - request->key.data),
		.ending_bytes = request->line_bytes - (size_t)(keys_end - session->input.data),
	};
	session_consume(session, (size_t)(request->key.data - session->input.data));
}

static void batch_gather(struct batch *batch, const struct store *store, struct span keys) {
	for (batch->count = 0; batch->count < BATCH_KEYS && keys.length > 0; batch->count++) {
		batch->keys[batch->count] = span_take_word(&keys);
		batch->hashes[batch->count] = store_hash(store, batch->keys[batch->count]);
		prefetch(index_bucket_of(store, batch->hashes[batch->count]));
	}
	for (size_t i = 0; i < batch->count; i++)
		prefetch(index_guess(store, index_bucket_of(store, batch->hashes[i]),
				     batch->hashes[i])
				 .item);
}

// False if an error has ended the reply.
static bool multiget_answer_key(struct session *session, struct span key, uint64_t hash) {
	enum command command = session->multiget.command;
	bool with_cas = command == COMMAND_GETS || command == COMMAND_GATS;
	if (command_table[command].access == ACCESS_READ) {
		answer_get(session->reader, key, hash, with_cas, session->output);
		return true;
	}
	session->output->source = NULL; // the touch may go offline
	struct cache_result result = counted_touch(session, key, session->multiget.deadline_s);
	if (result.status == CACHE_OK)
		reply_value(session->output, session->reader->store, result.item, with_cas);
	return !text_reply_failure(session, &result);
}

void multiget_end(struct session *session) {
	session_consume(session, session->multiget.keys_bytes + session->multiget.ending_bytes);
	session->multiget.keys_bytes = 0;
}

// False once the command has ended or the output is full.
static bool multiget_answer_batch(struct session *session, const struct batch *batch) {
	struct multiget *multiget = &session->multiget;
	for (size_t i = 0; i < batch->count; i++) {
		struct span key = batch->keys[i];
		size_t taken_bytes = (size_t)(key.data + key.length - session->input.data);
		multiget->keys_bytes -= taken_bytes;
		session_consume(session, taken_bytes);
		if (!multiget_answer_key(session, key, batch->hashes[i])) {
			multiget_end(session);
			return false;
		}
		if (multiget->keys_bytes == 0) {
			reply_end(session->output);
			multiget_end(session);
			return false;
		}
		if (session->output->overflowed || session->output->length >= session->output_bytes)
			return false;
	}
	return true;
}

void multiget_step(struct session *session) {
	struct batch batch;
	for (unsigned i = 0; i < STEP_BATCHES; i++) {
		batch_gather(&batch, session->reader->store,
			     (struct span){session->input.data, session->multiget.keys_bytes});
		if (!multiget_answer_batch(session, &batch))
			return;
	}
}
