// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "router/routing.h"

#include "common/base/clock.h"
#include "libmemlane/topology/placed_servers.h"

#include <errno.h>
#include <stdlib.h>

#define CLIENT_DESCRIPTORS 4
#define SERVER_DESCRIPTORS 3 // in each client
#define CONNECT_LIMIT_MS 1000
#define CONNECT_POLL_MS 2

static struct memlane_client *open_client(const struct routing *routing,
					  const struct router_settings *settings,
					  struct memlane_error *error) {
	// Applications keep sessions in the cache, so a lost datagram must not look like a miss.
	const char *texts[1 + OPTION_LIST_LIMIT + 1] = {"when-lost=tcp"};
	for (size_t i = 0; i < settings->client_settings.count; i++)
		texts[1 + i] = settings->client_settings.values[i];
	return memlane_client_open(
		routing->config,
		MEMLANE_CLIENT_OPTIONS(.cluster = settings->home_cluster, .settings = texts),
		error);
}

// libmemlane checks them, on a list that cannot be wrong.
int routing_check_flags(const struct router_settings *settings, struct error *error) {
	struct memlane_error cause;
	struct router_settings in_no_cluster = *settings;
	in_no_cluster.home_cluster = NULL;
	struct routing trial = {config_of_placed_servers("127.0.0.1", settings->placement, &cause),
				NULL, 0};
	struct memlane_client *client = open_client(&trial, &in_no_cluster, &cause);
	int status = client != NULL ? 0 : error_set(error, -EINVAL, "%s", cause.text);
	memlane_client_close(client);
	routing_close(&trial);
	return status;
}

int routing_load(struct routing *routing, const struct router_settings *settings,
		 struct error *error) {
	struct memlane_error cause;
	routing->config =
		settings->servers != NULL
			? config_of_placed_servers(settings->servers, settings->placement, &cause)
			: memlane_config_load(settings->cluster_location, &cause);
	// Only a client checks --from. It connects to nothing.
	struct memlane_client *trial = open_client(routing, settings, &cause);
	if (trial == NULL)
		return error_set(error, -EINVAL, "%s", cause.text);
	memlane_client_close(trial);
	return 0;
}

uint64_t routing_descriptors(const struct routing *routing,
			     const struct router_settings *settings) {
	return settings->serving.threads *
	       (CLIENT_DESCRIPTORS +
		SERVER_DESCRIPTORS * memlane_config_server_count(routing->config));
}

int routing_open_clients(struct routing *routing, const struct router_settings *settings,
			 const char *spool_path, struct error *error) {
	struct memlane_error cause;
	routing->clients = calloc(settings->serving.threads, sizeof(struct memlane_client *));
	if (routing->clients == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	if (!memlane_config_use_spool(routing->config, spool_path, &cause))
		return error_set(error, -EIO, "%s", cause.text);
	while (routing->client_count < settings->serving.threads) {
		struct memlane_client *client = open_client(routing, settings, &cause);
		if (client == NULL)
			return error_set(error, -EIO, "%s", cause.text);
		routing->clients[routing->client_count++] = client;
	}
	return 0;
}

// Whether the client still waits to learn if a server may be read.
static bool is_joining(const struct memlane_client *client, const struct memlane_config *config) {
	const struct memlane_server *server;
	for (size_t i = 0; (server = memlane_config_server(config, i)) != NULL; i++)
		if (!memlane_client_server_is_up(client, server) &&
		    memlane_client_server_counter(client, server, "failures") == 0)
			return true;
	return false;
}

void routing_connect(struct routing *routing) {
	uint64_t deadline_ms = clock_steady_ms() + CONNECT_LIMIT_MS;
	for (bool waits = true; waits && clock_steady_ms() < deadline_ms;) {
		waits = false;
		for (size_t i = 0; i < routing->client_count; i++) {
			memlane_client_process(routing->clients[i], i == 0 ? CONNECT_POLL_MS : 0);
			waits |= is_joining(routing->clients[i], routing->config);
		}
	}
}

void routing_close(struct routing *routing) {
	for (size_t i = 0; i < routing->client_count; i++)
		memlane_client_close(routing->clients[i]);
	free(routing->clients);
	if (routing->config != NULL)
		memlane_config_free(routing->config);
	*routing = (struct routing){0};
}
