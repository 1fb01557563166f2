// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The text protocol's commands on one key.

#include "protocol/text.h"

#include <ctype.h>

static void text_reply(struct session *session, const struct cache_result *result,
		       const char *success) {
	static const char *const words[] = {
		[CACHE_NOT_FOUND] = "NOT_FOUND",
		[CACHE_NOT_STORED] = "NOT_STORED",
		[CACHE_EXISTS] = "EXISTS",
	};
	if (!text_reply_failure(session, result))
		reply_line(session->output,
			   result->status == CACHE_OK ? success : words[result->status]);
}

static bool take_number(struct span *words, uint64_t *number) {
	return request_read_number(span_take_word(words), number);
}

// The V<n> that may end a lease-set.
static bool read_version(struct span word, struct optional *version) {
	version->given = span_starts_with(word, SPAN("V"));
	return !version->given || span_to_unsigned(span_skip(word, 1), &version->value);
}

// [TOKEN] FLAGS EXPTIME LENGTH [CAS|V<n>]. Further words are ignored, since memcached's proxy turns
// noreply into an unknown word when it wants the reply.
static bool read_storage_line(struct session *session, const struct request *request,
			      struct write_request *write) {
	struct span words = request->arguments;
	int32_t exptime = 0;
	if (write->mode == WRITE_LEASE_FILL && !take_number(&words, &write->lease_token))
		return false;
	if (!take_number(&words, &write->flags) ||
	    !request_read_exptime(span_take_word(&words), &exptime))
		return false;
	write->deadline_s = cache_deadline_s(session->worker, exptime);
	span_take_word(&words);
	if (write->mode == WRITE_LEASE_FILL)
		return read_version(span_take_word(&words), &write->version);
	write->compare_cas.given = request->command == COMMAND_CAS;
	return !write->compare_cas.given || take_number(&words, &write->compare_cas.value);
}

void text_store(struct session *session, const struct request *request) {
	struct write_request write = {.key = request->key, .mode = write_mode_of(request->command)};
	if (!read_storage_line(session, request, &write)) {
		text_reject(session, ERROR_BAD_FORMAT);
	} else if (text_receive(session, request, &write, request->command == COMMAND_SET)) {
		struct cache_result result = counted_write(session, &write);
		text_reply(session, &result, "STORED");
	}
}

// [SECONDS], and perhaps the proxy's word. A hold-off that cannot be read is an error, lest the
// client believe that it has one.
static bool read_holdoff(struct session *session, struct span words, uint32_t *holdoff_s) {
	struct span word = span_take_word(&words);
	uint64_t seconds = 0;
	if (request_read_number(word, &seconds))
		word = span_take_word(&words);
	if (seconds > INT32_MAX || words.length > 0 ||
	    (word.length > 0 && !isalpha((unsigned char)word.data[0])))
		return false;
	if (seconds > 0) {
		uint32_t deadline_s = cache_deadline_s(session->worker, (int64_t)seconds);
		*holdoff_s = deadline_s - MIN(deadline_s, session->reader->now_s);
	}
	return true;
}

void text_delete(struct session *session, const struct request *request) {
	struct delete_request delete = {.key = request->key};
	if (!read_holdoff(session, request->arguments, &delete.holdoff_s)) {
		text_reject(session, "CLIENT_ERROR usage: delete KEY [SECONDS] [noreply]");
		return;
	}
	struct cache_result result = counted_delete(session, &delete);
	text_reply(session, &result, "DELETED");
}

void text_count(struct session *session, const struct request *request) {
	struct span words = request->arguments;
	struct incr_decr_request count = {.key = request->key,
					  .decrement = request->command == COMMAND_DECR};
	if (!take_number(&words, &count.delta)) {
		text_reject(session, "CLIENT_ERROR invalid numeric delta argument");
		return;
	}
	struct cache_result result = counted_count(session, &count);
	if (result.status == CACHE_OK)
		buffer_append_unsigned(session->output, result.number);
	text_reply(session, &result, "");
}

void text_touch(struct session *session, const struct request *request) {
	struct span words = request->arguments;
	int32_t exptime = 0;
	if (!request_read_exptime(span_take_word(&words), &exptime)) {
		text_reject(session, ERROR_BAD_EXPTIME);
		return;
	}
	struct cache_result result =
		counted_touch(session, request->key, cache_deadline_s(session->worker, exptime));
	text_reply(session, &result, "TOUCHED");
}

void text_lease_get(struct session *session, const struct request *request) {
	if (!answer_lease_get(session->reader, request->key, session->output))
		reply_lease(session->output, session->reader->store, request->key,
			    cache_lease_get(session->worker, request->key));
}
