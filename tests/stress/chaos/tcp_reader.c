// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Retrievals that the control plane answers.

#include "stress/chaos/query.h"

#define BATCH_QUERIES 8

// No value holds ASCII, so lines can be read without regard to lengths.
static int read_reply(struct remote *remote, struct buffer *reply, struct error *error) {
	buffer_truncate(reply, 0);
	for (struct span line = SPAN(""); !span_equal(line, SPAN("END"));) {
		int status = remote_read_line(remote, &line, error);
		if (status < 0)
			return status;
		buffer_append(reply, line);
		buffer_append(reply, SPAN("\r\n"));
	}
	return 0;
}

static int exchange(struct actor *actor, struct query *queries, struct error *error) {
	struct buffer reply = buffer_growing(SIZE_MAX);
	int status = remote_flush(&actor->remote, &actor->request, error);
	for (size_t i = 0; status == 0 && i < BATCH_QUERIES; i++) {
		status = read_reply(&actor->remote, &reply, error);
		if (status == 0)
			query_check(&queries[i], actor->load, buffer_span(&reply), REMOTE_TCP);
	}
	buffer_free(&reply);
	return status;
}

void *read_over_tcp(void *argument) {
	struct actor *actor = argument;
	while (actor_connect(actor)) {
		struct query queries[BATCH_QUERIES];
		for (size_t i = 0; i < BATCH_QUERIES; i++)
			query_begin_random(&queries[i], actor);
		struct error error;
		int status = exchange(actor, queries, &error);
		if (status < 0)
			actor_disconnect(actor, status, &error);
	}
	return NULL;
}

void read_everything(struct actor *actor) {
	struct error error;
	int status = remote_open(&actor->remote, actor->load->server, REMOTE_TCP, &error);
	for (uint32_t key = 0; status == 0 && key < KEY_COUNT;) {
		struct query queries[BATCH_QUERIES];
		for (size_t i = 0; i < BATCH_QUERIES; i++, key += QUERY_KEY_LIMIT)
			query_begin_range(&queries[i], actor, key);
		status = exchange(actor, queries, &error);
	}
	if (status < 0)
		load_fail("%s", error.text);
}
