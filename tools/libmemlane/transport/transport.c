// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/parts.h"

#include "common/base/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define EVENT_BATCH 64
// The most that one pause between polls counts for, as a part of tcp-timeout-ms.
#define PAUSE_SHARE 10

int transport_open(struct transport *transport, const struct memlane_config *config,
		   struct error *error) {
	TAILQ_INIT(&transport->active);
	transport->now_ms = transport->polled_ms = clock_steady_ms();
	transport->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (transport->epoll < 0)
		return error_set(error, -errno, "cannot make an epoll descriptor: %m");
	transport->servers = calloc(config->endpoint_count, sizeof(*transport->servers));
	if (transport->servers == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	transport->server_count = config->endpoint_count;
	for (size_t i = 0; i < transport->server_count; i++)
		server_init(&transport->servers[i], transport, config->endpoints[i]);
	return datagrams_open(transport, error);
}

void transport_close(struct transport *transport) {
	// First, so that after a fork() the child takes nothing out of the parent's set.
	if (transport->epoll >= 0)
		close(transport->epoll);
	transport->epoll = -1;
	for (size_t i = 0; i < transport->server_count; i++) {
		stream_close(&transport->servers[i]);
		backlog_free(&transport->servers[i]);
	}
	datagrams_close(transport);
	free(transport->servers);
}

static int poll_once(struct transport *transport, uint64_t wait_ms) {
	struct epoll_event events[EVENT_BATCH];
	int count = epoll_wait(transport->epoll, events, EVENT_BATCH, (int)MIN(wait_ms, INT32_MAX));
	transport->now_ms = clock_steady_ms();
	for (int i = 0; i < count; i++) {
		uint64_t name = events[i].data.u64;
		if (name >= EVENT_DATAGRAMS)
			datagrams_handle(transport, (int)(name - EVENT_DATAGRAMS),
					 events[i].events);
		else
			stream_handle(&transport->servers[name], events[i].events);
	}
	return count;
}

// Timeouts go by the time before the poll. So a caller who was away, in a loader or off the CPU,
// finds the answers that came meanwhile, and blames no server.
void transport_receive(struct transport *transport, uint64_t wait_ms) {
	uint64_t pause_ms = clock_steady_ms() - transport->polled_ms;
	transport->polled_ms += pause_ms;
	transport->attended_ms +=
		MIN(pause_ms, transport->settings.tcp_timeout_ms / PAUSE_SHARE + 1);
	int count = poll_once(transport, wait_ms);
	for (size_t seen = EVENT_BATCH; count == EVENT_BATCH && seen < transport->server_count + 2;
	     seen += EVENT_BATCH)
		count = poll_once(transport, 0);
	datagrams_expire(transport);
	struct server *server;
	TAILQ_FOREACH(server, &transport->active, active_link)
	stream_expire(server);
}

void transport_send(struct transport *transport) {
	transport->now_ms = clock_steady_ms();
	transport->has_work = false;
	datagrams_send(transport);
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
	TAILQ_FOREACH(server, &transport->active, active_link)
	if (server->down ? server->probing : !backlog_is_empty(&server->backlog))
		return true;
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
	uint64_t due_ms = datagrams_due_ms(transport);
	const struct server *server;
	TAILQ_FOREACH(server, &transport->active, active_link) {
		uint64_t server_ms = server_due_ms(server);
		due_ms = MIN(due_ms, server_ms);
	}
	return due_ms;
}

bool transport_owes_deletes(const struct transport *transport) {
	const struct server *server;
	TAILQ_FOREACH(server, &transport->active, active_link)
	if (!backlog_is_empty(&server->backlog))
		return true;
	return false;
}
