// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "topology/address.h"

#include "udp/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>

#define WEIGHT_LIMIT 1000000
#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:%"

static struct span take_until(struct span *rest, char end) {
	const char *found = memchr(rest->data, end, rest->length);
	struct span taken = {rest->data, found ? (size_t)(found - rest->data) : rest->length};
	*rest = span_skip(*rest, taken.length);
	return taken;
}

static bool skip_letter(struct span *rest, char letter) {
	bool present = rest->length > 0 && rest->data[0] == letter;
	*rest = span_skip(*rest, present);
	return present;
}

// Leaves `number` as it is if no field follows.
static bool take_field(struct span *rest, uint64_t limit, uint64_t *number) {
	return !skip_letter(rest, ':') ||
	       (span_to_unsigned(take_until(rest, ':'), number) && *number > 0 && *number <= limit);
}

static bool take_host(struct span *rest, char host[HOST_LIMIT_BYTES + 1]) {
	bool bracketed = skip_letter(rest, '[');
	struct span text = take_until(rest, bracketed ? ']' : ':');
	snprintf(host, HOST_LIMIT_BYTES + 1, "%.*s", SPAN_FORMAT(text));
	return text.length > 0 && strspn(host, HOST_LETTERS) == text.length &&
	       (!bracketed || skip_letter(rest, ']'));
}

int host_port_parse(struct host_port *parsed, struct span text, struct error *error) {
	struct span rest = text;
	uint64_t port = DEFAULT_PORT;
	uint64_t weight = 1;
	if (!take_host(&rest, parsed->host) || !take_field(&rest, UINT16_MAX, &port) ||
	    !take_field(&rest, WEIGHT_LIMIT, &weight) || rest.length > 0)
		return error_set(error, -EINVAL,
				 "'%.*s' is not a server; write HOST:PORT or [ADDRESS]:PORT, and "
				 "then :WEIGHT from 1 to %d if it has one",
				 (int)MIN(text.length, 80), text.data, WEIGHT_LIMIT);
	parsed->port = (uint16_t)port;
	parsed->weight = (uint32_t)weight;
	return 0;
}

char *host_port_format(const struct host_port *name) {
	char *text;
	bool bracketed = strchr(name->host, ':') != NULL;
	int length = asprintf(&text, bracketed ? "[%s]:%u" : "%s:%u", name->host, name->port);
	return length < 0 ? NULL : text;
}

// The resolver takes "11211" and "10.1" for addresses, but a person who wrote them meant otherwise.
static bool is_partial_address(const char *host) {
	struct in_addr unused;
	return host[strspn(host, "0123456789.")] == '\0' && inet_pton(AF_INET, host, &unused) != 1;
}

int host_port_resolve(const struct host_port *name, union socket_address *address,
		      struct error *error) {
	if (is_partial_address(name->host))
		return error_set(error, -EINVAL, "'%s' is not a host; write HOST:PORT", name->host);
	struct addrinfo *found;
	int status = getaddrinfo(name->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_DGRAM},
				 &found);
	if (status != 0)
		return error_set(error, -EHOSTUNREACH,
				 "cannot find host '%s': %s; correct it, or give its address",
				 name->host, gai_strerror(status));
	// A name with both families is most often "localhost", and servers listen on 127.0.0.1.
	const struct addrinfo *chosen = found;
	while (chosen->ai_family != AF_INET && chosen->ai_next != NULL)
		chosen = chosen->ai_next;
	if (chosen->ai_family != AF_INET)
		chosen = found;
	memcpy(address, chosen->ai_addr, chosen->ai_addrlen);
	freeaddrinfo(found);
	// Both families keep the port in the same place.
	address->ipv4.sin_port = htons(name->port);
	return 0;
}

union socket_address socket_address_widen(const union socket_address *address) {
	if (address->any.sa_family != AF_INET)
		return *address;
	return (union socket_address){
		.ipv6 = {.sin6_family = AF_INET6,
			 .sin6_port = address->ipv4.sin_port,
			 .sin6_addr = address_from_ipv4(address->ipv4.sin_addr.s_addr)}};
}

bool socket_address_equal(const union socket_address *left, const union socket_address *right) {
	struct sockaddr_in6 wide_left = socket_address_widen(left).ipv6;
	struct sockaddr_in6 wide_right = socket_address_widen(right).ipv6;
	return wide_left.sin6_port == wide_right.sin6_port &&
	       address_equal(&wide_left.sin6_addr, &wide_right.sin6_addr);
}
