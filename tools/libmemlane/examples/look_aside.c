// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reads through the cache, changes the database, and reads again.
//
//   cc look_aside.c $(pkg-config --cflags --libs memlane) -o look_aside && ./look_aside cluster.ini

#include <memlane.h>
#include <stdio.h>
#include <string.h>

struct database {
	const char *name;
};

// A real loader makes one query for all the keys, on the master if a load's from_master is set.
// It uses a connection of its own with autocommit on. Inside the caller's transaction it could see
// a row from before the lease, and so cache a value whose delete has already come.
static void load_users(void *context, struct memlane_load *const *loads, size_t count) {
	const struct database *database = context;
	for (size_t i = 0; i < count; i++) {
		loads[i]->ttl_s = 300;
		memlane_load_found(loads[i], database->name, strlen(database->name));
	}
}

static bool rename_user(void *context) {
	((struct database *)context)->name = "Grace";
	return true;
}

static void show(struct memlane_client *client, const char *key, struct database *database) {
	const struct memlane_result *result;
	if (memlane_fetch(client, &key, 1, load_users, database, &result) == MEMLANE_OK)
		printf("%s from the %s\n", result->value != NULL ? result->value : "nothing",
		       result->source == MEMLANE_FROM_LOADER ? "database" : "cache");
	else
		fprintf(stderr, "%s\n", result->message);
}

int main(int argc, char **argv) {
	struct memlane_error error;
	struct memlane_config *config =
		memlane_config_load(argc > 1 ? argv[1] : "cluster.ini", &error);
	struct memlane_client *client = memlane_client_open(config, NULL, &error);
	if (client == NULL) {
		fprintf(stderr, "%s\n", error.text);
		memlane_config_free(config);
		return 2;
	}

	struct database database = {"Ada"};
	const char *key = "user:7";
	show(client, key, &database);
	show(client, key, &database);
	enum memlane_status status = memlane_update(client, &key, 1, rename_user, &database);
	show(client, key, &database);

	// A delete that a server has missed lives only as long as the client.
	if (status == MEMLANE_QUEUED)
		status = memlane_client_settle(client, 5000);
	memlane_client_close(client);
	memlane_config_free(config);
	return status != MEMLANE_OK;
}
