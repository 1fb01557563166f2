// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/outage.h"

#include "server/stream.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

// Shorter than any stock client's timeout, and longer than one takes to close after its last
// request.
#define GIVE_UP_MS 50
// With this much unread, a connection's receive window may be closed.
#define BLOCKED_BYTES (16 * KIBIBYTE)
// The most that Linux's default send buffer holds in front of a FIN.
#define CLIENT_BUFFER_BYTES (4 * MEBIBYTE)
// Blocked clients get this long for the rest of their data, or less if none has come for a pause.
#define UNBLOCK_PAUSE_MS 10
#define UNBLOCK_PAUSES 10
// The data plane says every 50 ms that writes can pass it. Ten missed times are no mere delay.
#define DATA_PLANE_SILENCE_MS 500

static bool read_tcp_info(int descriptor, struct tcp_info *info) {
	return getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, info, &(socklen_t){sizeof(*info)}) ==
	       0;
}

static size_t unread_bytes(const struct suspended_list *connections) {
	size_t bytes = 0;
	for (const struct suspended_connection *next = SLIST_FIRST(connections); next != NULL;
	     next = SLIST_NEXT(next, link))
		bytes += next->was_blocked ? stream_unread_bytes(next->descriptor) : 0;
	return bytes;
}

// A client that was held up in the middle of a large request may have hung up behind the rest of
// it.
static void unblock_clients(struct suspended_list *connections) {
	for (struct suspended_connection *next = SLIST_FIRST(connections); next != NULL;
	     next = SLIST_NEXT(next, link)) {
		struct tcp_info info;
		next->was_blocked = stream_unread_bytes(next->descriptor) >= BLOCKED_BYTES &&
				    read_tcp_info(next->descriptor, &info) &&
				    info.tcpi_state == TCP_ESTABLISHED;
		if (next->was_blocked)
			stream_make_room(next->descriptor, CLIENT_BUFFER_BYTES);
	}
	size_t before_bytes = 0;
	for (size_t pauses = 0, bytes;
	     pauses < UNBLOCK_PAUSES && (bytes = unread_bytes(connections)) != before_bytes;
	     pauses++) {
		before_bytes = bytes;
		usleep(UNBLOCK_PAUSE_MS * 1000);
	}
}

// The last control plane may have read the request, and even sent a part of the reply.
static bool awaits_reply(const struct suspended_connection *connection) {
	return stream_unread_bytes(connection->descriptor) > 0 ||
	       backlog_length(&connection->input) > 0 || unsent_length(&connection->output) > 0;
}

// A client that timed out has hung up some time after its request. It may then have taken the
// server for dead, and dropped its later deletes. Its FIN is the last acknowledgement that came.
static bool has_given_up(const struct suspended_connection *connection) {
	int descriptor = connection->descriptor;
	struct tcp_info info;
	if (!stream_has_hung_up(descriptor) || !awaits_reply(connection))
		return false;
	return connection->was_blocked || !read_tcp_info(descriptor, &info) ||
	       info.tcpi_state != TCP_CLOSE_WAIT ||
	       info.tcpi_last_data_recv >= info.tcpi_last_ack_recv + GIVE_UP_MS;
}

static bool replays_deletes(const struct suspended_connection *connection) {
	char start[sizeof(REPLAYS_DELETES_REQUEST)] = "";
	recv(connection->descriptor, start, sizeof(start) - 1, MSG_PEEK | MSG_DONTWAIT);
	return connection->session.replays_deletes || strcmp(start, REPLAYS_DELETES_REQUEST) == 0;
}

// False if the queue was full, so that the kernel may have turned clients away. For a listening
// socket, TCP_INFO has the queue's length and its limit in these two fields.
static bool accept_waiting(int listener, uint64_t limit, struct suspended_list *connections) {
	struct tcp_info info;
	bool was_full = read_tcp_info(listener, &info) && info.tcpi_unacked >= info.tcpi_sacked;
	for (; limit > 0; limit--) {
		struct suspended_connection *connection = suspended_create(-1);
		if (connection == NULL)
			return false;
		connection->descriptor =
			accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (connection->descriptor < 0) {
			bool is_empty = errno == EAGAIN;
			suspended_destroy(connection);
			return is_empty && !was_full;
		}
		SLIST_INSERT_HEAD(connections, connection, link);
	}
	return false;
}

// A set that its client has given up on could undo a delete that the client has made, or lost,
// since. So such a connection is closed unread, if no delete is lost with it: the client replays
// them, or the cache can be emptied. Returns true if it has to be.
static bool close_abandoned(struct suspended_list *connections, bool cache_is_expendable) {
	struct suspended_list kept = {0};
	bool closed_stock = false;
	for (struct suspended_connection *next; (next = suspended_pop(connections)) != NULL;) {
		if (has_given_up(next) && (cache_is_expendable || replays_deletes(next))) {
			closed_stock |= !replays_deletes(next);
			suspended_destroy(next);
		} else {
			SLIST_INSERT_HEAD(&kept, next, link);
		}
	}
	*connections = kept;
	return closed_stock;
}

// An upgrade from a release that kept no record, and made no handover, keeps the cache.
static bool has_stock_writes(const struct cache *cache) {
	uint32_t stock_writes = cache_store(cache)->header->run.stock_writes;
	return stock_writes == STOCK_WRITES_SEEN || (stock_writes == STOCK_WRITES_UNKNOWN &&
						     cache_settings(cache)->handover_store_id != 0);
}

// NULL, or the way in which deletes may have been lost.
static const char *gather_clients(struct server *server, struct suspended_list *connections) {
	const struct cache *cache = server->service.cache;
	const struct listeners *listeners = &server->listeners;
	const char *loss = NULL;
	struct handover_ids ids = handover_peek();
	if (ids.store != 0 && ids.listeners != listeners_id(listeners, true))
		loss = "a listening socket was closed in the restart, with any clients in its "
		       "queue";
	if (!handover_receive(connections))
		loss = "some connections could not be taken over";
	if (!cache_settings(cache)->cold_after_lost_delete)
		return loss;
	for (size_t i = 0; i < listeners->count; i++)
		if (listeners->sockets[i].type == SOCK_STREAM &&
		    !accept_waiting(listeners->sockets[i].descriptor, server->settings->backlog + 1,
				    connections))
			loss = "more clients came during the restart than could wait";
	unblock_clients(connections);
	if (close_abandoned(connections, has_stock_writes(cache) || !cache_was_adopted(cache)))
		loss = "clients gave up during the restart, and may have lost deletes";
	return loss;
}

int outage_end_restart(struct server *server, struct suspended_list *connections,
		       struct error *error) {
	struct cache *cache = server->service.cache;
	const char *loss = gather_clients(server, connections);
	if (loss == NULL)
		return 0;
	if (!cache_settings(cache)->cold_after_lost_delete || !has_stock_writes(cache)) {
		log_warning("%s", loss);
		return 0;
	}
	struct cache_worker *worker = cache_worker_join(cache);
	if (worker == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	cache_empty(worker, loss);
	cache_worker_leave(worker);
	return 0;
}

// UINT64_MAX if no outage empties the cache.
static uint64_t outage_limit_ms(const struct cache *cache) {
	uint64_t limit_s = cache_settings(cache)->cold_after_s;
	if (store_needs_every_delete(cache_store(cache)))
		return 0;
	return limit_s != 0 ? limit_s * 1000 : UINT64_MAX;
}

// Where TCP passes through the data plane, deletes are lost whenever its port is away.
static void check_data_plane(struct cache_worker *worker, uint64_t limit_ms) {
	const struct store *store = cache_store(cache_worker_cache(worker));
	_Atomic uint64_t *shared_ms = &store->header->dataplane.writes_reached_ms;
	uint64_t reached_ms = *shared_ms;
	uint64_t now_ms = store_now_ms(store);
	if (reached_ms == 0 ||
	    now_ms - MIN(now_ms, reached_ms) <= MAX(limit_ms, DATA_PLANE_SILENCE_MS))
		return;
	cache_empty(worker, "writes have had no way through the data plane for longer than "
			    "--cold-after allows");
	// Only now, so that a kill cannot lose the flush.
	atomic_compare_exchange_strong(shared_ms, &reached_ms, 0);
}

void outage_check(struct server *server, struct cache_worker *worker) {
	uint64_t limit_ms = outage_limit_ms(server->service.cache);
	check_data_plane(worker, limit_ms);
	struct in6_addr address;
	if (!address_watch_poll(&server->address_watch, limit_ms, &address))
		return;
	char reason[128];
	snprintf(reason, sizeof(reason), "deletes sent to %s may have been lost",
		 address_format(&address).text);
	cache_empty(worker, reason);
}
