// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Carries a load over UDP sockets, a burst to a system call, or over one pipelined TCP connection.

#include "bench/load/sockets.h"

#include "common/base/byte_queue.h"
#include "common/net/remote.h"

#include <errno.h>
#include <netinet/udp.h>
#include <poll.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

// Enough for a jumbo frame, in case a server sends longer datagrams than the protocol allows.
#define DATAGRAM_BYTES 9024
#define RECEIVE_BUFFER_BYTES (4 << 20)
// Longer requests are sent without GSO, which fails for a datagram that needs IP fragments. This is
// the payload that fits IPv6's smallest MTU.
#define SEGMENT_LIMIT_BYTES 1232
#define TCP_READ_BYTES (256 * KIBIBYTE)

// The control message that asks for GSO.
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
	unsigned socket_count, current_socket;
	unsigned issued; // datagrams in `requests`
	unsigned built, sent; // messages in `requests`
	size_t segment_limit_bytes; // 0 once the kernel has refused GSO
	struct burst requests, replies;
	struct segment_size segment_sizes[LOAD_BURST];
	int sockets[];
};

struct tcp_transport {
	struct transport transport;
	const char *server;
	int socket;
	struct byte_queue input, output;
};

void sockets_allow_many(void) {
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

// `timeout_ns` is under a second.
static void wait_on_socket(int socket, bool has_output, uint64_t timeout_ns) {
	ppoll(&(struct pollfd){.fd = socket, .events = has_output ? POLLIN | POLLOUT : POLLIN}, 1,
	      &(struct timespec){.tv_nsec = (long)timeout_ns}, NULL);
}

// For a call that has just failed. Returns 0 if it need only be tried again.
static int check_errno(const char *server, int type, struct error *error) {
	if (errno == EAGAIN || errno == EINTR || (errno == ENOBUFS && type == SOCK_DGRAM))
		return 0;
	return remote_failed(server, type, errno, error);
}

static void burst_init(struct burst *burst) {
	for (size_t i = 0; i < LOAD_BURST; i++) {
		burst->vectors[i] = (struct iovec){burst->datagrams[i], DATAGRAM_BYTES};
		burst->messages[i].msg_hdr =
			(struct msghdr){.msg_iov = &burst->vectors[i], .msg_iovlen = 1};
	}
}

static int receive_burst(struct udp_transport *udp, int socket, struct load *load,
			 struct error *error) {
	struct burst *burst = &udp->replies;
	int count = recvmmsg(socket, burst->messages, LOAD_BURST, MSG_DONTWAIT, NULL);
	if (count < 0)
		return check_errno(udp->server, SOCK_DGRAM, error);
	load_read_clock(load);
	struct span datagrams[LOAD_BURST];
	for (int i = 0; i < count; i++)
		datagrams[i] = (struct span){burst->datagrams[i], burst->messages[i].msg_len};
	load_take_datagrams(load, datagrams, (unsigned)count);
	return count;
}

static int udp_receive(struct transport *transport, struct load *load, struct error *error) {
	struct udp_transport *udp = (struct udp_transport *)transport;
	if (udp->poller < 0)
		return receive_burst(udp, udp->sockets[0], load, error);
	struct epoll_event events[LOAD_BURST];
	int ready = epoll_wait(udp->poller, events, LOAD_BURST, 0), total = 0;
	for (int i = 0; i < ready; i++) {
		int count = receive_burst(udp, events[i].data.fd, load, error);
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

// Builds the messages for the requests from `first` on. Sending is a load's greatest cost, so
// consecutive requests of one length become one message. It passes down the kernel's stack once,
// and UDP segmentation offload (GSO) cuts it back into datagrams at the device.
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

// The kernel refuses GSO where the MTU is too small, and before Linux 6.11 on a device that does
// not compute checksums. Returns true if that has just happened. Requests then go one by one.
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
		udp->requests.vectors[i].iov_len =
			load_write_datagram(load, udp->requests.datagrams[i]);
	udp->issued = count;
	join_requests(udp, 0);
	udp->current_socket = (udp->current_socket + (count > 0)) % udp->socket_count;
}

// Issues no new requests until the kernel has taken all of the last burst.
static int udp_send(struct transport *transport, struct load *load, unsigned count,
		    struct error *error) {
	struct udp_transport *udp = (struct udp_transport *)transport;
	if (udp->sent == udp->built)
		build_requests(udp, load, count);
	if (udp->built == 0)
		return 0;
	int sent = sendmmsg(udp->sockets[udp->current_socket], &udp->requests.messages[udp->sent],
			    udp->built - udp->sent, MSG_DONTWAIT);
	if (sent < 0)
		return stop_joining(udp) ? 0 : check_errno(udp->server, SOCK_DGRAM, error);
	udp->sent += (unsigned)sent;
	return 0;
}

static void udp_wait(struct transport *transport, uint64_t timeout_ns) {
	const struct udp_transport *udp = (struct udp_transport *)transport;
	wait_on_socket(udp->poller < 0 ? udp->sockets[0] : udp->poller, udp->sent < udp->built,
		       timeout_ns);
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
		int socket = remote_open_socket(udp->server, SOCK_DGRAM, error);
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

static int tcp_receive(struct transport *transport, struct load *load, struct error *error) {
	struct tcp_transport *tcp = (struct tcp_transport *)transport;
	char *space = byte_queue_reserve(&tcp->input, TCP_READ_BYTES);
	if (space == NULL)
		return error_set(error, -ENOMEM, "no memory for the replies from %s", tcp->server);
	ssize_t length = recv(tcp->socket, space, TCP_READ_BYTES, MSG_DONTWAIT);
	if (length == 0)
		return remote_failed(tcp->server, SOCK_STREAM, ECONNRESET, error);
	if (length < 0)
		return check_errno(tcp->server, SOCK_STREAM, error);
	load_read_clock(load);
	tcp->input.bytes.length += (size_t)length;
	byte_queue_consume(&tcp->input, load_take_stream(load, byte_queue_span(&tcp->input)));
	return (int)length;
}

static int tcp_send(struct transport *transport, struct load *load, unsigned count,
		    struct error *error) {
	struct tcp_transport *tcp = (struct tcp_transport *)transport;
	// A timeout ends the run, because the late reply would be taken for the next request's.
	if (load->counts.lost > 0)
		return remote_failed(tcp->server, SOCK_STREAM, EAGAIN, error);
	// Reusing an id would count its request as lost, so an open loop pauses before it must.
	if (byte_queue_length(&tcp->output) == 0 &&
	    load->waiting <= LOAD_REQUEST_LIMIT - 2 * LOAD_BURST)
		while (count-- > 0)
			load_append_get(load, &tcp->output.bytes);
	if (tcp->output.bytes.overflowed)
		return error_set(error, -ENOMEM, "no memory for the requests");
	struct span unsent = byte_queue_span(&tcp->output);
	if (unsent.length == 0)
		return 0;
	ssize_t sent = send(tcp->socket, unsent.data, unsent.length, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0)
		return check_errno(tcp->server, SOCK_STREAM, error);
	byte_queue_consume(&tcp->output, (size_t)sent);
	return 0;
}

static void tcp_wait(struct transport *transport, uint64_t timeout_ns) {
	const struct tcp_transport *tcp = (struct tcp_transport *)transport;
	wait_on_socket(tcp->socket, byte_queue_length(&tcp->output) > 0, timeout_ns);
}

static void tcp_close(struct transport *transport) {
	struct tcp_transport *tcp = (struct tcp_transport *)transport;
	close(tcp->socket);
	byte_queue_free(&tcp->input);
	byte_queue_free(&tcp->output);
	free(tcp);
}

int tcp_transport_open(const char *server, struct transport **transport, struct error *error) {
	int socket = remote_open_socket(server, SOCK_STREAM, error);
	if (socket < 0)
		return socket;
	struct tcp_transport *tcp = malloc(sizeof(*tcp));
	if (tcp == NULL) {
		close(socket);
		return error_set(error, -ENOMEM, "no memory for the connection");
	}
	*tcp = (struct tcp_transport){
		.transport = {.receive = tcp_receive, tcp_send, tcp_wait, tcp_close},
		.server = server,
		.socket = socket,
		.input = byte_queue_growing(2 * VALUE_LIMIT_BYTES),
		.output = byte_queue_growing(SIZE_MAX),
	};
	*transport = &tcp->transport;
	return 0;
}
