// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/transport.h"

#include "common/base/clock.h"
#include "libmemlane/transport/delete_queue.h"
#include "libmemlane/transport/spool_replay.h"
#include "libmemlane/transport/tcp_stream.h"
#include "libmemlane/transport/udp_gets.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define EVENT_BATCH 64
// A pause between polls adds at most this fraction of tcp-timeout-ms to polling_time_ms.
#define PAUSE_SHARE 10

static int open_spools(struct transport *transport, const char *directory, struct error *error) {
	transport->watch_ms = 0;
	for (size_t i = 0; i < transport->server_count; i++) {
		struct server *server = &transport->servers[i];
		server->rejoin = REJOIN_UNANSWERED;
		int status = spool_open(&server->delete_queue.spool, directory,
					&server->endpoint->address, error);
		if (status < 0)
			return status;
	}
	return 0;
}

int transport_open(struct transport *transport, const struct memlane_config *config,
		   struct error *error) {
	TAILQ_INIT(&transport->active);
	TAILQ_INIT(&transport->udp_waiting);
	transport->now_ms = transport->polled_ms = clock_steady_ms();
	transport->hash_seed = clock_steady_ns() ^ (uintptr_t)transport;
	transport->watch_ms = NEVER_MS;
	int status =
		credentials_open(&transport->credentials, &transport->settings.credentials, error);
	if (status < 0)
		return status;
	transport->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (transport->epoll < 0)
		return error_set(error, -errno, "cannot make an epoll descriptor: %m");
	transport->servers = calloc(config->endpoint_count, sizeof(*transport->servers));
	if (transport->servers == NULL)
		return out_of_memory(error);
	transport->server_count = config->endpoint_count;
	for (size_t i = 0; i < transport->server_count; i++)
		server_init(&transport->servers[i], transport, config->endpoints[i]);
	status = udp_gets_open(transport, error);
	return status < 0 || config->spool_directory == NULL
		       ? status
		       : open_spools(transport, config->spool_directory, error);
}

void transport_close(struct transport *transport) {
	// Close epoll first. A forked child shares it, and would otherwise remove the parent's
	// sockets from it.
	if (transport->epoll >= 0)
		close(transport->epoll);
	transport->epoll = -1;
	for (size_t i = 0; i < transport->server_count; i++) {
		tcp_stream_close(&transport->servers[i]);
		delete_queue_free(&transport->servers[i]);
	}
	udp_gets_close(transport);
	free(transport->servers);
	credentials_close(&transport->credentials);
}

static int poll_once(struct transport *transport, uint64_t wait_ms) {
	struct epoll_event events[EVENT_BATCH];
	int count = epoll_wait(transport->epoll, events, EVENT_BATCH, (int)MIN(wait_ms, INT32_MAX));
	transport->now_ms = clock_steady_ms();
	for (int i = 0; i < count; i++) {
		uint64_t name = events[i].data.u64;
		if (name >= EVENT_LINGERING)
			tcp_stream_handle_lingering(&transport->servers[name - EVENT_LINGERING]);
		else if (name >= EVENT_UDP)
			udp_gets_handle(transport, (int)(name - EVENT_UDP), events[i].events);
		else
			tcp_stream_handle(&transport->servers[name], events[i].events);
	}
	return count;
}

// Timeouts are judged by the time before the poll. So a caller that was busy in a loader, or off
// the CPU, first reads the answers that came meanwhile, and takes no server for silent.
void transport_receive(struct transport *transport, uint64_t wait_ms) {
	uint64_t pause_ms = clock_steady_ms() - transport->polled_ms;
	transport->polled_ms += pause_ms;
	transport->polling_time_ms +=
		MIN(pause_ms, transport->settings.tcp_timeout_ms / PAUSE_SHARE + 1);
	int count = poll_once(transport, wait_ms);
	// Read on until every socket has had its chance: one for each server, and two for UDP.
	for (size_t seen = EVENT_BATCH; count == EVENT_BATCH && seen < transport->server_count + 2;
	     seen += EVENT_BATCH)
		count = poll_once(transport, 0);
	udp_gets_expire(transport);
	struct server *server;
	TAILQ_FOREACH(server, &transport->active, active_link) {
		tcp_stream_expire(server);
	}
}

// Does what is pending or due for one server. False once nothing more will be.
static bool server_work(struct server *server) {
	server_drop_overdue(server);
	spool_replay_advance(server);
	delete_queue_replay(server);
	server_release_held(server);
	server_fail_commands(server, &server->failing);
	server_probe_if_due(server);
	tcp_stream_send(server);
	return !server_is_current(server) || server->is_returning ||
	       !delete_queue_is_empty(server) || server->stream.lingering_socket >= 0 ||
	       !TAILQ_EMPTY(&server->held) || !TAILQ_EMPTY(&server->failing) ||
	       !TAILQ_EMPTY(&server->stream.unsent) || !TAILQ_EMPTY(&server->stream.sent);
}

// Servers that are not in use are probed too, and their spools looked at, since another client may
// have added to one and then ended.
static void watch_servers(struct transport *transport) {
	transport->watch_ms = transport->now_ms + howmany(transport->settings.probe_interval_ms, 2);
	for (size_t i = 0; i < transport->server_count; i++)
		server_activate(&transport->servers[i]);
}

void transport_send(struct transport *transport) {
	transport->now_ms = clock_steady_ms();
	if (transport->now_ms >= transport->watch_ms)
		watch_servers(transport);
	transport->has_work = false;
	udp_gets_send(transport);
	for (struct server *next = TAILQ_FIRST(&transport->active); next != NULL;) {
		struct server *server = next;
		server->active = server_work(server);
		next = TAILQ_NEXT(server, active_link);
		if (!server->active)
			TAILQ_REMOVE(&transport->active, server, active_link);
	}
}

static bool is_recovering(const struct transport *transport) {
	const struct server *server;
	TAILQ_FOREACH(server, &transport->active, active_link) {
		if (server->down ? server->probing : server_has_missed_deletes(server))
			return true;
	}
	return false;
}

void transport_recover(struct transport *transport, uint64_t wait_ms) {
	uint64_t until_ms = clock_steady_ms() + wait_ms;
	transport_receive(transport, 0);
	transport_send(transport);
	while (is_recovering(transport) && transport->now_ms < until_ms) {
		uint64_t due_ms = transport_due_ms(transport);
		transport_receive(transport, MIN(MAX(due_ms, transport->now_ms), until_ms) -
						     transport->now_ms);
		transport_send(transport);
	}
}

uint64_t transport_due_ms(const struct transport *transport) {
	if (transport->has_work)
		return 0;
	uint64_t due_ms = MIN(udp_gets_due_ms(transport), transport->watch_ms);
	const struct server *server;
	TAILQ_FOREACH(server, &transport->active, active_link) {
		uint64_t stream_ms = tcp_stream_due_ms(server);
		uint64_t probe_ms = server_probe_due_ms(server);
		uint64_t replay_ms = MIN(delete_queue_due_ms(server), spool_replay_due_ms(server));
		due_ms = MIN(MIN(due_ms, stream_ms), MIN(probe_ms, replay_ms));
	}
	return due_ms;
}

bool transport_has_queued_deletes(const struct transport *transport) {
	const struct server *server;
	TAILQ_FOREACH(server, &transport->active, active_link) {
		if (!delete_queue_is_empty(server))
			return true;
	}
	return false;
}
