// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reading a client's counters by their names.

#include "libmemlane/policy/client_state.h"

// Every counter is a uint64_t, so a name's position is that of its field.
#define COUNTER_NAME(name) #name,
static const char *const client_names[] = {CLIENT_COUNTERS(COUNTER_NAME) NULL};
static const char *const server_names[] = {SERVER_COUNTERS(COUNTER_NAME) NULL};

static uint64_t counter_named(const char *const *names, const void *counters, const char *name) {
	for (size_t i = 0; names[i] != NULL; i++)
		if (strcmp(names[i], name) == 0)
			return ((const uint64_t *)counters)[i];
	return 0;
}

const char *memlane_counter_name(size_t index) {
	return index < ARRAY_LENGTH(client_names) ? client_names[index] : NULL;
}

uint64_t memlane_client_counter(const struct memlane_client *client, const char *name) {
	struct client_counters counters = client->transport.counters;
	counters.local_bytes = client->local.used_bytes;
	return counter_named(client_names, &counters, name);
}

const char *memlane_server_counter_name(size_t index) {
	return index < ARRAY_LENGTH(server_names) ? server_names[index] : NULL;
}

uint64_t memlane_client_server_counter(const struct memlane_client *client,
				       const struct memlane_server *server, const char *name) {
	if (!client_has_server(client, server))
		return 0;
	const struct server *state = client_server(client, endpoint_of(server));
	const struct delete_queue *queue = &state->delete_queue;
	struct server_counters counters = state->counters;
	counters.up = server_is_readable(state);
	counters.needs_flush = queue->needs_flush;
	if (server_has_spool(state)) {
		counters.spool_bytes = spool_length_bytes(&queue->spool);
		counters.needs_flush = spool_needs_flush(&queue->spool);
	}
	return counter_named(server_names, &counters, name);
}
