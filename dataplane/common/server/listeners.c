// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/server/listeners.h"

#include "common/base/fd_store.h"
#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// Enough for a burst of requests, and for the longest reply.
#define UDP_SOCKET_BUFFER_BYTES (4 << 20)
#define FD_NAME "listener"

struct socket_name socket_name_of(const union ip_or_unix_address *address, int type) {
	struct socket_name name;
	if (address->any.sa_family == AF_UNIX) {
		snprintf(name.text, sizeof(name.text), "unix:%.*s",
			 (int)sizeof(address->local.sun_path), address->local.sun_path);
		return name;
	}
	struct in6_addr host = address_from_socket(&address->any);
	snprintf(name.text, sizeof(name.text),
		 address->any.sa_family == AF_INET6 ? "%s6:[%s]:%u" : "%s:%s:%u",
		 type == SOCK_DGRAM ? "udp" : "tcp", address_format(&host).text,
		 ntohs(socket_address_port(&address->ip)));
	return name;
}

static int set_option(int descriptor, int level, int name, int value) {
	return setsockopt(descriptor, level, name, &value, sizeof(value));
}

// Only a privileged process may exceed the host's limit. Any other gets as much as that allows.
static void enlarge_buffer(int descriptor, int forced_name, int name) {
	if (set_option(descriptor, SOL_SOCKET, forced_name, UDP_SOCKET_BUFFER_BYTES) < 0)
		set_option(descriptor, SOL_SOCKET, name, UDP_SOCKET_BUFFER_BYTES);
}

// Accepted sockets inherit these options, which saves system calls for each connection.
static void configure(const struct listener *listener) {
	int descriptor = listener->descriptor;
	bool ipv6 = listener->address.any.sa_family == AF_INET6;
	if (ipv6)
		set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, true);
	if (listener->type == SOCK_DGRAM) {
		set_option(descriptor, ipv6 ? IPPROTO_IPV6 : IPPROTO_IP,
			   ipv6 ? IPV6_RECVPKTINFO : IP_PKTINFO, true);
		enlarge_buffer(descriptor, SO_RCVBUFFORCE, SO_RCVBUF);
		enlarge_buffer(descriptor, SO_SNDBUFFORCE, SO_SNDBUF);
	} else if (listener->address.any.sa_family != AF_UNIX) {
		set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, true);
		set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, true);
		set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, true);
	}
}

static const char *advice_for(int failure, bool has_udp, const struct listener *listener) {
	if (listener->address.any.sa_family == AF_UNIX)
		return "choose another --unix-socket";
	if (failure == EADDRINUSE)
		return has_udp ? "stop the server that has it, or choose another port with -p and "
				 "-U"
			       : "stop the server that has it, or choose another port with -p";
	if (failure == EACCES)
		return "choose a port above 1023, or start as root with -u";
	return "give --listen an address of this host";
}

static bool is_dataplane_address(const struct listeners *listeners,
				 const struct listener *listener) {
	if (listener->address.any.sa_family == AF_UNIX)
		return false;
	struct in6_addr address = address_from_socket(&listener->address.any);
	return network_list_has_address(&listeners->dataplane_addresses, &address);
}

static bool is_same(const struct listener *left, const struct listener *right) {
	return strcmp(socket_name_of(&left->address, left->type).text,
		      socket_name_of(&right->address, right->type).text) == 0;
}

bool socket_address_is_wildcard(const union socket_address *address) {
	return address->any.sa_family == AF_INET
		       ? address->ipv4.sin_addr.s_addr == INADDR_ANY
		       : IN6_IS_ADDR_UNSPECIFIED(&address->ipv6.sin6_addr);
}

static bool overlap(const struct listener *left, const struct listener *right) {
	return left->type == right->type && left->address.any.sa_family != AF_UNIX &&
	       left->address.any.sa_family == right->address.any.sa_family &&
	       socket_address_port(&left->address.ip) == socket_address_port(&right->address.ip) &&
	       (socket_address_is_wildcard(&left->address.ip) ||
		socket_address_is_wildcard(&right->address.ip));
}

// Returns a descriptor of the last run's socket for this address, or -1. A socket of that run which
// would be in the way of a new one is closed.
static int inherit(const struct listener *wanted) {
	struct listener kept;
	for (size_t i = 0; (kept.descriptor = fd_store_find(FD_NAME, i)) >= 0; i++) {
		kept.address = (union ip_or_unix_address){0};
		if (getsockname(kept.descriptor, &kept.address.any,
				&(socklen_t){sizeof(kept.address)}) < 0 ||
		    getsockopt(kept.descriptor, SOL_SOCKET, SO_TYPE, &kept.type,
			       &(socklen_t){sizeof(kept.type)}) < 0)
			continue;
		if (is_same(&kept, wanted))
			return fcntl(kept.descriptor, F_DUPFD_CLOEXEC, 0);
		if (overlap(&kept, wanted)) {
			fd_store_forget(kept.descriptor);
			fd_store_replace(FD_NAME, NULL, 0);
		}
	}
	return -1;
}

// A server that was killed leaves its socket's file behind. Any other file is not ours to remove.
static void remove_if_abandoned(const union ip_or_unix_address *address) {
	struct stat file;
	if (lstat(address->local.sun_path, &file) < 0 || !S_ISSOCK(file.st_mode))
		return;
	int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (probe < 0)
		return;
	if (connect(probe, &address->any, sizeof(address->local)) < 0 && errno == ECONNREFUSED)
		unlink(address->local.sun_path);
	close(probe);
}

static bool bind_new(const struct listeners *listeners, struct listener *listener) {
	listener->descriptor = socket(listener->address.any.sa_family,
				      listener->type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listener->descriptor < 0)
		return false;
	configure(listener);
	if (is_dataplane_address(listeners, listener))
		set_option(listener->descriptor, IPPROTO_IP, IP_FREEBIND, true);
	if (listener->address.any.sa_family == AF_UNIX)
		remove_if_abandoned(&listener->address);
	return bind(listener->descriptor, &listener->address.any,
		    sizeof(listener->address.local)) == 0;
}

static int add_socket(struct listeners *listeners, struct listener listener, int backlog,
		      struct error *error) {
	for (size_t i = 0; i < listeners->count; i++) {
		if (!is_same(&listeners->sockets[i], &listener))
			continue;
		if (listener.type == SOCK_DGRAM || listeners->sockets[i].tls == listener.tls)
			return 0;
		return error_set(error, -EINVAL, "--listen has %s twice, with different prefixes",
				 socket_name_of(&listener.address, listener.type).text);
	}
	if (listeners->count == LISTENER_LIMIT)
		return error_set(
			error, -E2BIG,
			"--listen asks for over %d sockets; use 0.0.0.0 or ::", LISTENER_LIMIT);
	listener.descriptor = inherit(&listener);
	listener.is_inherited = listener.descriptor >= 0;
	if ((listener.is_inherited || bind_new(listeners, &listener)) &&
	    (listener.type == SOCK_DGRAM || listen(listener.descriptor, backlog) == 0)) {
		listeners->sockets[listeners->count++] = listener;
		return 0;
	}
	int failure = errno;
	if (listener.descriptor >= 0)
		close(listener.descriptor);
	return error_set(error, -failure, "cannot listen on %s: %s; %s",
			 socket_name_of(&listener.address, listener.type).text, strerror(failure),
			 advice_for(failure, listeners->udp.count > 0, &listener));
}

// Listens on every address of `host`, with the type and the TLS of `kind`. A name such as localhost
// may have an address of a family that this host has switched off, which is no failure if another
// address can be bound.
static int add_host(struct listeners *listeners, const char *host, uint64_t port,
		    struct listener kind, int backlog, struct error *error) {
	struct addrinfo hints = {.ai_socktype = kind.type, .ai_flags = AI_PASSIVE};
	struct addrinfo *entries;
	int status = getaddrinfo(strcmp(host, "*") == 0 ? NULL : host, "0", &hints, &entries);
	if (status != 0)
		return error_set(error, -EINVAL,
				 "cannot resolve '%s': %s; give --listen an address of this host",
				 host, gai_strerror(status));
	bool bound = false;
	bool absent = false;
	for (const struct addrinfo *entry = entries; entry && (status == 0 || absent);
	     entry = entry->ai_next) {
		struct listener listener = kind;
		memcpy(&listener.address, entry->ai_addr, entry->ai_addrlen);
		listener.address.ip.ipv4.sin_port = htons((uint16_t)port);
		status = add_socket(listeners, listener, backlog, error);
		bound |= status == 0;
		absent = status == -EADDRNOTAVAIL || status == -EAFNOSUPPORT;
	}
	freeaddrinfo(entries);
	return bound && absent ? 0 : status;
}

// `text` is one value of --listen: a list of HOST or HOST:PORT, each of which may have a prefix.
static int add_hosts(struct listeners *listeners, const struct serving_settings *settings,
		     const char *text, int type, struct error *error) {
	uint16_t default_port =
		(uint16_t)(type == SOCK_DGRAM ? listeners->udp.first : settings->tcp_port);
	uint64_t port_count = type == SOCK_DGRAM ? listeners->udp.count : 1;
	int status = 0;
	struct span word;
	for (const char *rest = text; status == 0 && listen_take_address(&rest, &word);) {
		struct listener kind = {.type = type, .tls = listen_take_prefix(&word)};
		struct host_port name;
		if (!host_port_parse(&name, word, default_port))
			return error_set(error, -EINVAL,
					 "--listen takes HOST, HOST:PORT or [IPV6]:PORT, not '%s'",
					 text);
		uint64_t last = MIN(name.port + port_count - 1, UINT16_MAX);
		// Port 0 asks for no socket.
		for (uint64_t port = name.port; status == 0 && port != 0 && port <= last; port++)
			status = add_host(listeners, name.host, port, kind, (int)settings->backlog,
					  error);
	}
	return status;
}

static int add_network_sockets(struct listeners *listeners, const struct serving_settings *settings,
			       int type, struct error *error) {
	if (settings->listen.count == 0)
		return add_hosts(listeners, settings, DEFAULT_LISTEN, type, error);
	int status = 0;
	for (size_t i = 0; i < settings->listen.count && status == 0; i++)
		status = add_hosts(listeners, settings, settings->listen.values[i], type, error);
	return status;
}

static int add_unix_socket(struct listeners *listeners, const struct serving_settings *settings,
			   struct error *error) {
	struct listener listener = {.type = SOCK_STREAM, .address.local.sun_family = AF_UNIX};
	size_t length = strlen(settings->unix_path);
	if (length == 0 || length >= sizeof(listener.address.local.sun_path))
		return error_set(error, -EINVAL, "--unix-socket takes a path of 1 to %zu bytes",
				 sizeof(listener.address.local.sun_path) - 1);
	if (settings->listen.count > 0 || listeners->udp.first != 0)
		log_warning("--listen and --udp-port have no effect: --unix-socket turns the "
			    "network off");
	memcpy(listener.address.local.sun_path, settings->unix_path, length);
	mode_t previous_mask = umask(~settings->unix_mode & ACCESSPERMS);
	int status = add_socket(listeners, listener, (int)settings->backlog, error);
	umask(previous_mask);
	if (status == 0)
		listeners->unix_path = realpath(settings->unix_path, NULL);
	return status;
}

int listeners_open(struct listeners *listeners, const struct serving_settings *settings,
		   struct error *error) {
	if (settings->unix_path != NULL)
		return add_unix_socket(listeners, settings, error);
	int status = 0;
	// UDP comes first, so that a client which can connect over TCP knows that UDP is open too.
	if (listeners->udp.first != 0)
		status = add_network_sockets(listeners, settings, SOCK_DGRAM, error);
	if (status == 0)
		status = add_network_sockets(listeners, settings, SOCK_STREAM, error);
	if (status == 0 && listeners->count == 0)
		return error_set(error, -EINVAL,
				 "there is nothing to listen on; give -l an address and -p a port");
	return status;
}

void listeners_keep(const struct listeners *listeners) {
	int descriptors[LISTENER_LIMIT];
	for (size_t i = 0; i < listeners->count; i++)
		descriptors[i] = listeners->sockets[i].descriptor;
	fd_store_replace(FD_NAME, descriptors, listeners->count);
}

uint64_t listeners_id(const struct listeners *listeners, bool inherited_only) {
	uint64_t sum = 0;
	for (size_t i = 0; i < listeners->count; i++) {
		const struct listener *listener = &listeners->sockets[i];
		struct stat socket;
		if (listener->type == SOCK_STREAM && (listener->is_inherited || !inherited_only) &&
		    fstat(listener->descriptor, &socket) == 0)
			sum += socket.st_ino;
	}
	return sum;
}

void listeners_close(struct listeners *listeners) {
	while (listeners->count > 0)
		close(listeners->sockets[--listeners->count].descriptor);
	if (listeners->unix_path != NULL && !fd_store_exists())
		unlink(listeners->unix_path);
	free(listeners->unix_path);
	listeners->unix_path = NULL;
}

enum listen_tls listeners_tls_of(const struct listeners *listeners, int connection) {
	struct listener local = {.type = SOCK_STREAM};
	getsockname(connection, &local.address.any, &(socklen_t){sizeof(local.address)});
	if (local.address.any.sa_family == AF_UNIX)
		return LISTEN_NOTLS;
	// The kernel lets no wildcard share a port with another listener, so at most one matches.
	for (const struct listener *listener = listeners->sockets;
	     listener < listeners->sockets + listeners->count; listener++)
		if (overlap(listener, &local) ||
		    (listener->type == SOCK_STREAM &&
		     socket_address_equal(&listener->address.ip, &local.address.ip)))
			return listener->tls;
	return LISTEN_AS_SET;
}

int listeners_udp_networks(const struct listeners *listeners, struct network_list *networks,
			   struct error *error) {
	*networks = listeners->dataplane_addresses;
	int status = 0;
	for (size_t i = 0; i < listeners->count && status == 0; i++) {
		if (listeners->sockets[i].type != SOCK_DGRAM)
			continue;
		struct in6_addr address = address_from_socket(&listeners->sockets[i].address.any);
		status = network_list_add_around(networks, &address, error);
	}
	return status;
}

// Each datagram names its own source address, so any socket of the family on that port will do.
const struct listener *listeners_find_udp(const struct listeners *listeners,
					  const struct in6_addr *address, in_port_t port) {
	int family = address_is_ipv4(address) ? AF_INET : AF_INET6;
	for (size_t i = 0; i < listeners->count; i++) {
		const struct listener *listener = &listeners->sockets[i];
		if (listener->type == SOCK_DGRAM && listener->address.any.sa_family == family &&
		    socket_address_port(&listener->address.ip) == port)
			return listener;
	}
	return NULL;
}
