// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A client's life and its event loop: each pass receives, runs the operations' steps, sends, and
// then calls the application back.

#include "common/base/assertions.h"
#include "common/base/clock.h"
#include "libmemlane/abi.h"
#include "libmemlane/policy/batch.h"
#include "libmemlane/policy/write.h"
#include "libmemlane/transport/transport.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <unistd.h>

// A blocking call waits for servers that are down for at most this part of its own timeout, or of
// udp-timeout-ms if that is less.
#define RECOVERY_SHARE 10

// Connecting a UDP socket sends nothing, and has the kernel choose our address.
static void find_own_address(const struct memlane_config *config, union socket_address *own) {
	const union socket_address *peer = &config->endpoints[0]->address;
	socklen_t length = sizeof(*own);
	int probe = socket(peer->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (probe < 0)
		return;
	if (connect(probe, &peer->any, socket_address_bytes(peer)) == 0)
		getsockname(probe, &own->any, &length);
	close(probe);
}

// Hosts have consecutive addresses, so the last bits spread clients evenly over the replicas.
static int choose_replica(struct memlane_client *client, const char *text, struct error *error) {
	union socket_address own = {0};
	if (text == NULL)
		find_own_address(client->config, &own);
	else if (inet_pton(AF_INET, text, &own.ipv4.sin_addr) == 1)
		own.any.sa_family = AF_INET;
	else if (inet_pton(AF_INET6, text, &own.ipv6.sin6_addr) != 1)
		return error_set(error, -EINVAL, "'%.60s' is not an IPv4 or IPv6 address", text);
	client->replica_choice = ntohl(socket_address_widen(&own).ipv6.sin6_addr.s6_addr32[3]);
	return 0;
}

static int apply_options(struct memlane_client *client, const struct memlane_client_options *given,
			 struct error *error) {
	struct memlane_client_options options;
	if (!sized_import(&options, sizeof(options), given))
		return error_set(error, -EINVAL,
				 "the options are not this release's; make them with "
				 "MEMLANE_CLIENT_OPTIONS(), and use no newer field");
	client->transport.settings = client->config->settings;
	for (const char *const *text = options.settings; text != NULL && *text != NULL; text++)
		if (client_settings_override(&client->transport.settings, *text, error) < 0)
			return -EINVAL;
	int status = cluster_choose(client->config, options.cluster, &client->home, error);
	return status < 0 ? status : choose_replica(client, options.address, error);
}

static int client_init(struct memlane_client *client, const struct memlane_config *config,
		       const struct memlane_client_options *options, struct error *error) {
	client->config = config;
	client->transport.epoll = -1;
	TAILQ_INIT(&client->live);
	TAILQ_INIT(&client->runnable);
	TAILQ_INIT(&client->sleeping);
	TAILQ_INIT(&client->running);
	TAILQ_INIT(&client->ready);
	for (size_t i = 0; i < config->cluster_count; i++)
		client->modes[i] = config->clusters[i].mode;
	int status = apply_options(client, options, error);
	if (status < 0 || (status = transport_open(&client->transport, config, error)) < 0)
		return status;
	client->calls[0] = memlane_batch_new(client, NULL);
	client->calls[1] = memlane_batch_new(client, NULL);
	if (client->calls[0] == NULL || client->calls[1] == NULL ||
	    !local_cache_open(&client->local, client->transport.settings.local_bytes))
		return out_of_memory(error);
	return 0;
}

struct memlane_client *memlane_client_open(const struct memlane_config *config,
					   const struct memlane_client_options *options,
					   struct memlane_error *public_error) {
	struct error error = {"out of memory"};
	// The caller's error then still says why the config could not be loaded.
	if (config == NULL)
		return NULL;
	struct memlane_client *client = calloc(1, sizeof(*client));
	if (client != NULL && client_init(client, config, options, &error) == 0)
		return client;
	memlane_client_close(client);
	error_export(public_error, &error);
	return NULL;
}

void memlane_client_close(struct memlane_client *client) {
	if (client == NULL)
		return;
	memlane_batch_free(client->calls[0]);
	memlane_batch_free(client->calls[1]);
	transport_close(&client->transport);
	for (struct operation *next = TAILQ_FIRST(&client->live); next != NULL;) {
		struct operation *operation = next;
		next = TAILQ_NEXT(operation, live_link);
		write_free(operation);
		operation_free(operation);
	}
	keyset_free(&client->last_writes);
	local_cache_close(&client->local);
	free(client);
}

static uint64_t time_until_due_ms(const struct memlane_client *client) {
	if (!TAILQ_EMPTY(&client->runnable) || !TAILQ_EMPTY(&client->ready))
		return 0;
	uint64_t due_ms = transport_due_ms(&client->transport);
	if (!TAILQ_EMPTY(&client->sleeping))
		due_ms = MIN(due_ms, TAILQ_FIRST(&client->sleeping)->wake_ms);
	if (!TAILQ_EMPTY(&client->running))
		due_ms = MIN(due_ms, TAILQ_FIRST(&client->running)->deadline_ms);
	uint64_t now_ms = clock_steady_ms();
	return due_ms == NEVER_MS ? NEVER_MS : due_ms - MIN(due_ms, now_ms);
}

static void client_work(struct memlane_client *client) {
	DEBUG_ASSERT(!client->is_processing);
	client->is_processing = true;
	batches_expire(client);
	operations_run(client);
	transport_send(&client->transport);
	batches_run_callbacks(client);
	client->is_processing = false;
}

// Receives, for at most `wait_ms` if nothing is due, and then does one pass of work.
static void client_process(struct memlane_client *client, uint64_t wait_ms) {
	uint64_t due_ms = wait_ms > 0 ? time_until_due_ms(client) : 0;
	transport_receive(&client->transport, MIN(wait_ms, due_ms));
	client_work(client);
}

// After a pause we poll before sending: the server may have closed a kept connection, and a set
// sent into that could not be retried.
//
// A probe takes several round trips, while a call to a server that is down fails at once. So a
// client that is seldom called waits a moment for its probes, or its calls would go on failing long
// after the server's return.
static void client_begin_blocking(struct memlane_client *client, uint64_t timeout_ms) {
	struct transport *transport = &client->transport;
	uint64_t pause_ms = clock_steady_ms() - transport->polled_ms;
	if (pause_ms >= transport->settings.probe_interval_ms && !TAILQ_EMPTY(&transport->active))
		transport_recover(transport, MIN(timeout_ms, transport->settings.udp_timeout_ms) /
						     RECOVERY_SHARE);
	if (pause_ms == 0)
		client_work(client);
	else
		client_process(client, 0);
}

enum memlane_status memlane_batch_run(struct memlane_batch *batch) {
	size_t first = batch->round_end;
	if (batch->client->is_processing || memlane_batch_start(batch) != MEMLANE_OK)
		return MEMLANE_INVALID;
	batch->blocking = true;
	client_begin_blocking(batch->client, batch_timeout_ms(batch));
	while (batch->running)
		client_process(batch->client, NEVER_MS);
	for (size_t i = first; i < batch->count; i++) {
		enum memlane_status status = batch->operations[i]->result.status;
		if (status != MEMLANE_OK && status != MEMLANE_MISS)
			return status;
	}
	return MEMLANE_OK;
}

void memlane_client_process(struct memlane_client *client, uint32_t wait_ms) {
	if (!client->is_processing)
		client_process(client, wait_ms);
}

int memlane_client_descriptor(const struct memlane_client *client) {
	return client->transport.epoll;
}

int memlane_client_timeout_ms(const struct memlane_client *client) {
	uint64_t due_ms = time_until_due_ms(client);
	return due_ms == NEVER_MS ? -1 : (int)MIN(due_ms, INT32_MAX);
}

static bool client_is_settled(const struct memlane_client *client) {
	return client->transport.counters.writes_pending == 0 &&
	       !transport_has_queued_deletes(&client->transport);
}

enum memlane_status memlane_client_settle(struct memlane_client *client, uint32_t timeout_ms) {
	if (client->is_processing)
		return MEMLANE_INVALID;
	uint64_t deadline_ms = clock_steady_ms() + timeout_ms;
	client_process(client, 0);
	for (uint64_t now_ms;
	     !client_is_settled(client) && (now_ms = clock_steady_ms()) < deadline_ms;)
		client_process(client, deadline_ms - now_ms);
	return client_is_settled(client) ? MEMLANE_OK : MEMLANE_TIMED_OUT;
}

enum memlane_status memlane_client_set_mode(struct memlane_client *client, const char *cluster,
					    enum memlane_mode mode) {
	const struct cluster *found = cluster_find(client->config, cluster);
	if (found == NULL || (unsigned)mode > MEMLANE_MIRROR ||
	    (mode == MEMLANE_COLD && found->warm == NULL))
		return MEMLANE_INVALID;
	client->modes[found->index] = mode;
	return MEMLANE_OK;
}

bool memlane_client_server_is_up(const struct memlane_client *client,
				 const struct memlane_server *server) {
	return client_has_server(client, server) &&
	       server_is_current(client_server(client, endpoint_of(server)));
}
