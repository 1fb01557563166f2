// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/datagram.h"
#include "bench/sockets.h"
#include "common/net/connection.h"

#include <errno.h>
#include <netinet/udp.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

// Room for a server that sends more than it should, up to a jumbo frame.
#define DATAGRAM_BYTES 9024
#define RECEIVE_BUFFER_BYTES (4 << 20)

// Longer requests go one by one, since the kernel will not cut a run into IP fragments. This is
// what IPv6's least MTU leaves.
#define SEGMENT_LIMIT_BYTES 1232

struct segment_size {
	alignas(struct cmsghdr) char message[CMSG_SPACE(sizeof(uint16_t))];
};

struct burst {
	struct mmsghdr messages[LOAD_BURST];
	struct iovec vectors[LOAD_BURST];
	char datagrams[LOAD_BURST][DATAGRAM_BYTES];
};

struct udp_transport {
	struct transport transport;
	const char *server;
	int poller; // an epoll over the sockets; -1 where there is only one
	unsigned socket_count, turn;
	unsigned issued; // datagrams in `requests`
	unsigned built, sent; // messages in `requests`
	size_t segment_limit_bytes; // 0 once the path has refused a run
	struct burst requests, replies;
	struct segment_size segment_sizes[LOAD_BURST];
	int sockets[];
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

static int drain(struct udp_transport *udp, int socket, struct load *load, struct error *error) {
	struct burst *burst = &udp->replies;
	int count = recvmmsg(socket, burst->messages, LOAD_BURST, MSG_DONTWAIT, NULL);
	if (count < 0)
		return explain(udp, error);
	load_read_clock(load);
	struct span datagrams[LOAD_BURST];
	for (int i = 0; i < count; i++)
		datagrams[i] = (struct span){burst->datagrams[i], burst->messages[i].msg_len};
	datagram_take_burst(load, datagrams, (unsigned)count);
	return count;
}

static int udp_receive(struct transport *transport, struct load *load, struct error *error) {
	struct udp_transport *udp = (struct udp_transport *)transport;
	if (udp->poller < 0)
		return drain(udp, udp->sockets[0], load, error);
	struct epoll_event events[LOAD_BURST];
	int ready = epoll_wait(udp->poller, events, LOAD_BURST, 0), total = 0;
	for (int i = 0; i < ready; i++) {
		int count = drain(udp, events[i].data.fd, load, error);
		if (count < 0)
			return count;
		total += count;
	}
	return total;
}

static void ask_for_segments(struct msghdr *message, struct segment_size *storage) {
	uint16_t bytes = (uint16_t)message->msg_iov->iov_len;
	message->msg_control = storage;
	message->msg_controllen = sizeof(*storage);
	*CMSG_FIRSTHDR(message) = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(bytes)),
						   .cmsg_level = SOL_UDP,
						   .cmsg_type = UDP_SEGMENT};
	memcpy(CMSG_DATA(CMSG_FIRSTHDR(message)), &bytes, sizeof(bytes));
}

// Sending costs the load more than anything else. So requests of one length pass down the kernel's
// stack as one message, which it cuts into their datagrams at the device.
static void join_requests(struct udp_transport *udp, unsigned first) {
	struct iovec *vectors = udp->requests.vectors;
	udp->built = udp->sent = 0;
	for (unsigned end = first + 1; first < udp->issued; first = end++) {
		size_t bytes = vectors[first].iov_len;
		while (end < udp->issued && bytes <= udp->segment_limit_bytes &&
		       vectors[end].iov_len == bytes)
			end++;
		unsigned joined = udp->built++;
		struct msghdr *message = &udp->requests.messages[joined].msg_hdr;
		*message = (struct msghdr){.msg_iov = &vectors[first], .msg_iovlen = end - first};
		if (end - first > 1)
			ask_for_segments(message, &udp->segment_sizes[joined]);
	}
}

// The kernel refuses a run where the MTU is too small, and before Linux 6.11 on a device that does
// not compute checksums. True if that has just happened; requests then go one by one.
static bool stop_joining(struct udp_transport *udp) {
	const struct msghdr *refused = &udp->requests.messages[udp->sent].msg_hdr;
	if (refused->msg_iovlen == 1 || (errno != EIO && errno != EINVAL && errno != EMSGSIZE))
		return false;
	udp->segment_limit_bytes = 0;
	join_requests(udp, (unsigned)(refused->msg_iov - udp->requests.vectors));
	return true;
}

static void build_requests(struct udp_transport *udp, struct load *load, unsigned count) {
	for (unsigned i = 0; i < count; i++)
		udp->requests.vectors[i].iov_len = datagram_issue(load, udp->requests.datagrams[i]);
	udp->issued = count;
	join_requests(udp, 0);
	udp->turn = (udp->turn + (count > 0)) % udp->socket_count;
}

static int udp_send(struct transport *transport, struct load *load, unsigned count,
		    struct error *error) {
	struct udp_transport *udp = (struct udp_transport *)transport;
	if (udp->sent == udp->built)
		build_requests(udp, load, count);
	if (udp->built == 0)
		return 0;
	int sent = sendmmsg(udp->sockets[udp->turn], &udp->requests.messages[udp->sent],
			    udp->built - udp->sent, MSG_DONTWAIT);
	if (sent < 0)
		return stop_joining(udp) ? 0 : explain(udp, error);
	udp->sent += (unsigned)sent;
	return 0;
}

static void udp_wait(struct transport *transport, uint64_t timeout_ns) {
	const struct udp_transport *udp = (struct udp_transport *)transport;
	socket_wait(udp->poller < 0 ? udp->sockets[0] : udp->poller,
		    udp->sent < udp->built ? POLLIN | POLLOUT : POLLIN, timeout_ns);
}

static void udp_close(struct transport *transport) {
	struct udp_transport *udp = (struct udp_transport *)transport;
	for (unsigned i = 0; i < udp->socket_count; i++)
		close(udp->sockets[i]);
	if (udp->poller >= 0)
		close(udp->poller);
	free(udp);
}

static int open_sockets(struct udp_transport *udp, unsigned count, struct error *error) {
	sockets_allow_many();
	udp->poller = count > 1 ? epoll_create1(EPOLL_CLOEXEC) : -1;
	while (udp->socket_count < count) {
		int socket = connection_open(udp->server, SOCK_DGRAM, error);
		if (socket < 0)
			return socket;
		udp->sockets[udp->socket_count++] = socket;
		// The kernel cuts this down to net.core.rmem_max.
		setsockopt(socket, SOL_SOCKET, SO_RCVBUF, &(int){RECEIVE_BUFFER_BYTES},
			   sizeof(int));
		struct epoll_event event = {EPOLLIN, {.fd = socket}};
		if (count > 1 && epoll_ctl(udp->poller, EPOLL_CTL_ADD, socket, &event) < 0)
			return error_set(error, -errno,
					 "cannot watch %u sockets: %s; lower --ports", count,
					 strerror(errno));
	}
	return 0;
}

int udp_transport_open(const char *server, unsigned port_count, struct transport **transport,
		       struct error *error) {
	struct udp_transport *udp = calloc(1, sizeof(*udp) + port_count * sizeof(udp->sockets[0]));
	if (udp == NULL)
		return error_set(error, -ENOMEM, "no memory for the socket's buffers");
	udp->transport = (struct transport){
		.receive = udp_receive, .send = udp_send, .wait = udp_wait, .close = udp_close};
	udp->server = server;
	udp->segment_limit_bytes = SEGMENT_LIMIT_BYTES;
	burst_init(&udp->requests);
	burst_init(&udp->replies);
	int status = open_sockets(udp, port_count, error);
	if (status < 0)
		udp_close(&udp->transport);
	else
		*transport = &udp->transport;
	return status;
}
