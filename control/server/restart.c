// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/restart.h"

#include "common/base/assertions.h"
#include "common/server/stream_socket.h"
#include "server/client_session.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

// A client that closed this long after its last request had timed out. It is shorter than any stock
// client's timeout, and longer than a client that wants no reply takes to close.
#define GIVE_UP_MS 50
// With this much unread, a connection's receive window may be closed.
#define BLOCKED_BYTES (16 * KIBIBYTE)
// The most that Linux's default send buffer holds in front of a FIN.
#define CLIENT_BUFFER_BYTES (4 * MEBIBYTE)
// We wait this many pauses for the data of blocked clients, or until a pause brings none.
#define UNBLOCK_PAUSE_MS 10
#define UNBLOCK_PAUSES 10

static bool read_tcp_info(int descriptor, struct tcp_info *info) {
	return getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, info, &(socklen_t){sizeof(*info)}) ==
	       0;
}

static size_t unread_bytes(const struct suspended_list *connections) {
	size_t bytes = 0;
	for (const struct suspended_connection *next = SLIST_FIRST(connections); next != NULL;
	     next = SLIST_NEXT(next, link))
		bytes += next->was_blocked ? socket_unread_bytes(next->descriptor) : 0;
	return bytes;
}

// A client's FIN comes after its data. If a full receive buffer blocked it in a large request, it
// may have closed without our seeing it. So this enlarges the buffer and lets the rest arrive.
static void unblock_clients(struct suspended_list *connections) {
	for (struct suspended_connection *next = SLIST_FIRST(connections); next != NULL;
	     next = SLIST_NEXT(next, link)) {
		struct tcp_info info;
		next->was_blocked = socket_unread_bytes(next->descriptor) >= BLOCKED_BYTES &&
				    read_tcp_info(next->descriptor, &info) &&
				    info.tcpi_state == TCP_ESTABLISHED;
		if (next->was_blocked)
			socket_grow_receive_buffer(next->descriptor, CLIENT_BUFFER_BYTES);
	}
	size_t before_bytes = 0;
	for (size_t pauses = 0, bytes;
	     pauses < UNBLOCK_PAUSES && (bytes = unread_bytes(connections)) != before_bytes;
	     pauses++) {
		before_bytes = bytes;
		usleep(UNBLOCK_PAUSE_MS * 1000);
	}
}

// An empty socket proves nothing: the last control plane may have read the request, and even have
// sent a part of the reply.
static bool awaits_reply(const struct suspended_connection *connection) {
	return socket_unread_bytes(connection->descriptor) > 0 ||
	       byte_queue_length(&connection->input) > 0 ||
	       send_queue_length(&connection->output) > 0;
}

// A client that timed out closed its connection some time after its request, with no reply. It may
// then have taken the server for dead, and dropped its later deletes. TCP_INFO dates the request
// by the last data that came, and the FIN by the last acknowledgement.
static bool has_given_up(const struct suspended_connection *connection) {
	int descriptor = connection->descriptor;
	struct tcp_info info;
	if (!socket_peer_has_closed(descriptor) || !awaits_reply(connection))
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

// False if the queue was full, so that the kernel may have refused clients. For a listening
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

// If a set that its client has given up on ran now, it could undo a delete that the client has made
// or lost since. So such a connection is closed unread. But that loses the deletes on it too, and
// so it is done only if the client replays its deletes or the cache may be emptied. Returns true
// if a client that does not replay them was closed.
static bool close_abandoned(struct suspended_list *connections, bool may_empty_cache) {
	struct suspended_list kept = {0};
	bool closed_stock = false;
	for (struct suspended_connection *next; (next = suspended_list_pop(connections)) != NULL;) {
		if (has_given_up(next) && (may_empty_cache || replays_deletes(next))) {
			closed_stock |= !replays_deletes(next);
			suspended_destroy(next);
		} else {
			SLIST_INSERT_HEAD(&kept, next, link);
		}
	}
	*connections = kept;
	return closed_stock;
}

// Whether a client that does not replay its deletes may have written to the store. Older releases
// did not record that. After one that saved no connections either, the answer is no, so that the
// upgrade keeps the cache.
static bool has_stock_writes(const struct cache *cache) {
	uint32_t stock_writes = cache_store(cache)->header->run.stock_writes;
	return stock_writes == STOCK_WRITES_SEEN ||
	       (stock_writes == STOCK_WRITES_UNKNOWN &&
		cache_settings(cache)->suspended_store_id != 0);
}

// NULL, or the way in which deletes may have been lost.
static const char *gather_clients(struct server *server, struct suspended_list *connections) {
	const struct cache *cache = server->service.cache;
	const struct listeners *listeners = &server->front.listeners;
	const char *loss = NULL;
	struct suspended_ids ids = suspended_list_peek_ids();
	if (ids.store != 0 && ids.listeners != listeners_id(listeners, true))
		loss = "a listening socket was closed in the restart, with any clients in its "
		       "queue";
	if (!suspended_list_load(connections))
		loss = "some connections could not be taken over";
	if (!client_sessions_readmit(&server->front, connections))
		loss = "a change of TLS or passwords has closed some connections";
	if (!cache_settings(cache)->cold_after_lost_delete)
		return loss;
	for (size_t i = 0; i < listeners->count; i++)
		if (listeners->sockets[i].type == SOCK_STREAM &&
		    !accept_waiting(listeners->sockets[i].descriptor,
				    server->settings->serving.backlog + 1, connections))
			loss = "more clients came during the restart than could wait";
	unblock_clients(connections);
	if (close_abandoned(connections, has_stock_writes(cache) || !cache_was_adopted(cache)))
		loss = "clients gave up during the restart, and may have lost deletes";
	return loss;
}

int restart_collect_clients(struct server *server, struct suspended_list *connections,
			    struct error *error) {
	ASSERT(thread_is_main());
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
