// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Follows chains of keys from a poll() loop: each value names the next key. All the chains advance
// together, so the rounds are as many as the longest has links.
//
//   cc event_loop.c $(pkg-config --cflags --libs memlane) -o event_loop
//   ./event_loop cluster.ini KEY...

#include <memlane.h>
#include <poll.h>
#include <stdio.h>

#define ROUND_LIMIT 10

static void follow(struct memlane_batch *batch, const struct memlane_result *result) {
	printf("%s: %s\n", result->key, memlane_status_name(result->status));
	if (result->status == MEMLANE_OK && memlane_batch_rounds(batch) < ROUND_LIMIT)
		memlane_batch_add(batch, MEMLANE_REQUEST(.key = result->value, .then = follow));
}

static void finish(void *context, struct memlane_batch *batch) {
	printf("%zu keys in %zu rounds\n", memlane_batch_count(batch), memlane_batch_rounds(batch));
	*(bool *)context = true;
}

int main(int argc, char **argv) {
	struct memlane_error error = {"out of memory"};
	bool finished = false;
	struct memlane_config *config =
		memlane_config_load(argc > 1 ? argv[1] : "cluster.ini", &error);
	struct memlane_client *client = memlane_client_open(config, NULL, &error);
	struct memlane_batch *batch =
		client != NULL
			? memlane_batch_new(client, MEMLANE_BATCH_OPTIONS(.done = finish,
									  .context = &finished))
			: NULL;
	if (batch != NULL) {
		for (int i = 2; i < argc; i++)
			memlane_batch_add(batch, MEMLANE_REQUEST(.key = argv[i], .then = follow));
		memlane_batch_start(batch);
		while (!finished) {
			struct pollfd watch = {memlane_client_descriptor(client), POLLIN, 0};
			poll(&watch, 1, memlane_client_timeout_ms(client));
			memlane_client_process(client, 0);
		}
	} else {
		fprintf(stderr, "%s\n", error.text);
	}

	memlane_batch_free(batch);
	memlane_client_close(client);
	memlane_config_free(config);
	return finished ? 0 : 2;
}
