// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/net/connection.h"

#include "common/net/remote.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#define DEFAULT_PORT "11211"
// A long reply over UDP arrives all at once. The kernel trims this to net.core.rmem_max.
#define DATAGRAM_QUEUE_BYTES (8 * MEBIBYTE)

static bool split_server(const char *server, struct span *host, const char **port) {
	bool bracketed = server[0] == '[';
	*host = (struct span){server + bracketed,
			      strcspn(server + bracketed, bracketed ? "]" : ":")};
	const char *rest = host->data + host->length;
	if (bracketed && *rest++ != ']')
		return false;
	*port = *rest == ':' ? rest + 1 : DEFAULT_PORT;
	uint64_t number;
	return (*rest == ':' || *rest == '\0') && host->length > 0 && host->length < NI_MAXHOST &&
	       span_to_unsigned(span_of(*port), &number) && number > 0 && number <= UINT16_MAX;
}

static int resolve(const char *server, int type, struct addrinfo **addresses, struct error *error) {
	struct span host;
	const char *port;
	if (!split_server(server, &host, &port))
		return error_set(error, -EINVAL,
				 "a server is HOST:PORT or [ADDRESS]:PORT, not '%s'", server);
	char name[NI_MAXHOST];
	snprintf(name, sizeof(name), "%.*s", SPAN_FORMAT(host));
	int status = getaddrinfo(name, port, &(struct addrinfo){.ai_socktype = type}, addresses);
	if (status != 0)
		return error_set(error, -EHOSTUNREACH, "cannot find host '%s': %s; check --server",
				 name, gai_strerror(status));
	return 0;
}

int connection_resolve(const char *server, struct sockaddr_storage *address, struct error *error) {
	struct addrinfo *addresses;
	int status = resolve(server, SOCK_DGRAM, &addresses, error);
	if (status < 0)
		return status;
	memcpy(address, addresses->ai_addr, addresses->ai_addrlen);
	freeaddrinfo(addresses);
	return 0;
}

static int connect_to(const struct addrinfo *address) {
	int handle = socket(address->ai_family, address->ai_socktype | SOCK_CLOEXEC, 0);
	if (handle < 0)
		return -errno;
	struct timeval timeout = {.tv_sec = REMOTE_TIMEOUT_S};
	setsockopt(handle, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(handle, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	if (address->ai_socktype == SOCK_STREAM)
		setsockopt(handle, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	else
		setsockopt(handle, SOL_SOCKET, SO_RCVBUF, &(int){DATAGRAM_QUEUE_BYTES},
			   sizeof(int));
	if (connect(handle, address->ai_addr, address->ai_addrlen) == 0)
		return handle;
	int code = errno;
	close(handle);
	return -code;
}

int connection_open(const char *server, int type, struct error *error) {
	struct addrinfo *addresses;
	int status = resolve(server, type, &addresses, error);
	if (status < 0)
		return status;
	int handle = -EHOSTUNREACH;
	for (struct addrinfo *next = addresses; next != NULL && handle < 0; next = next->ai_next)
		handle = connect_to(next);
	freeaddrinfo(addresses);
	return handle >= 0 ? handle : connection_failed(server, type, -handle, error);
}

int connection_failed(const char *server, int type, int code, struct error *error) {
	const char *protocol = type == SOCK_DGRAM ? "UDP" : "TCP";
	const char *cure = type == SOCK_DGRAM ? "check that it has UDP on (-U) and allows this host"
					      : "check --server, and that the server is running";
	if (code == EAGAIN || code == EINPROGRESS)
		return error_set(error, -ETIMEDOUT, "no answer from %s over %s in %d s; %s", server,
				 protocol, REMOTE_TIMEOUT_S, cure);
	return error_set(error, -code, "cannot reach %s over %s: %s; %s", server, protocol,
			 strerror(code), cure);
}
