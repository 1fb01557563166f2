// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Stores a value and reads it back.
//
//   cc hello.c $(pkg-config --cflags --libs memlane) -o hello && ./hello 127.0.0.1:11211

#include <memlane.h>
#include <stdio.h>

int main(int argc, char **argv) {
	struct memlane_error error;
	struct memlane_config *config =
		memlane_config_of_servers(argc > 1 ? argv[1] : "127.0.0.1:11211", &error);
	struct memlane_client *client = memlane_client_open(config, NULL, &error);
	if (client == NULL) {
		fprintf(stderr, "%s\n", error.text);
		memlane_config_free(config);
		return 2;
	}

	const struct memlane_result *result;
	memlane_set(client, "greeting", "hello", 5, 60);
	enum memlane_status status = memlane_get(client, "greeting", &result);
	if (status == MEMLANE_OK)
		printf("%s from %s\n", result->value, result->server->name);
	else
		fprintf(stderr, "%s: %s\n", memlane_status_name(status), result->message);

	memlane_client_close(client);
	memlane_config_free(config);
	return status != MEMLANE_OK;
}
