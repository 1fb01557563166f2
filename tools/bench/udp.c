// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/datagram.h"
#include "bench/sockets.h"
#include "remote/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

// Room for a server that sends more than it should, up to a jumbo frame.
#define DATAGRAM_BYTES 9024

struct burst {
	struct mmsghdr messages[LOAD_BURST];
	struct iovec vectors[LOAD_BURST];
	char datagrams[LOAD_BURST][DATAGRAM_BYTES];
};

struct udp_transport {
	struct transport transport;
	const char *server;
	int socket;
	unsigned built, sent; // of `requests`
	struct burst requests, replies;
};

static void burst_init(struct burst *burst) {
	for (size_t i = 0; i < LOAD_BURST; i++) {
		burst->vectors[i] = (struct iovec){burst->datagrams[i], DATAGRAM_BYTES};
		burst->messages[i].msg_hdr =
			(struct msghdr){.msg_iov = &burst->vectors[i], .msg_iovlen = 1};
	}
}

static int explain(const struct udp_transport *udp, struct error *error) {
	if (errno == EAGAIN || errno == EINTR || errno == ENOBUFS)
		return 0;
	return connection_failed(udp->server, SOCK_DGRAM, errno, error);
}

static int udp_receive(struct transport *transport, struct load *load, struct error *error) {
	struct udp_transport *udp = (struct udp_transport *)transport;
	struct burst *burst = &udp->replies;
	int count = recvmmsg(udp->socket, burst->messages, LOAD_BURST, MSG_DONTWAIT, NULL);
	if (count < 0)
		return explain(udp, error);
	load_read_clock(load);
	struct span datagrams[LOAD_BURST];
	for (int i = 0; i < count; i++)
		datagrams[i] = (struct span){burst->datagrams[i], burst->messages[i].msg_len};
	datagram_take_burst(load, datagrams, (unsigned)count);
	return count;
}

static void build_requests(struct udp_transport *udp, struct load *load, unsigned count) {
	for (unsigned i = 0; i < count; i++)
		udp->requests.vectors[i].iov_len = datagram_issue(load, udp->requests.datagrams[i]);
	udp->built = count;
	udp->sent = 0;
}

static int udp_send(struct transport *transport, struct load *load, unsigned count,
		    struct error *error) {
	struct udp_transport *udp = (struct udp_transport *)transport;
	if (udp->sent == udp->built)
		build_requests(udp, load, count);
	if (udp->built == 0)
		return 0;
	int sent = sendmmsg(udp->socket, &udp->requests.messages[udp->sent], udp->built - udp->sent,
			    MSG_DONTWAIT);
	if (sent < 0)
		return explain(udp, error);
	udp->sent += (unsigned)sent;
	return 0;
}

static void udp_wait(struct transport *transport, uint64_t timeout_ns) {
	const struct udp_transport *udp = (struct udp_transport *)transport;
	socket_wait(udp->socket, udp->sent < udp->built ? POLLIN | POLLOUT : POLLIN, timeout_ns);
}

static void udp_close(struct transport *transport) {
	close(((struct udp_transport *)transport)->socket);
	free(transport);
}

int udp_transport_open(const char *server, struct transport **transport, struct error *error) {
	struct udp_transport *udp = calloc(1, sizeof(*udp));
	if (udp == NULL)
		return error_set(error, -ENOMEM, "no memory for the socket's buffers");
	int socket = connection_open(server, SOCK_DGRAM, error);
	if (socket < 0) {
		free(udp);
		return socket;
	}
	udp->transport = (struct transport){udp_receive, udp_send, udp_wait, udp_close};
	udp->server = server;
	udp->socket = socket;
	burst_init(&udp->requests);
	burst_init(&udp->replies);
	*transport = &udp->transport;
	return 0;
}
