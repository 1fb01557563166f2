// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/net/host_port.h"

#include "common/net/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>

static struct span take_before(struct span *rest, char end) {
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

static bool set_host(struct host_port *parsed, struct span host) {
	snprintf(parsed->host, sizeof(parsed->host), "%.*s", SPAN_FORMAT(host));
	return host.length > 0 && strlen(parsed->host) == host.length;
}

static bool set_port(struct host_port *parsed, struct span digits) {
	uint64_t port;
	if (!span_to_unsigned(digits, &port) || port == 0 || port > UINT16_MAX)
		return false;
	parsed->port = (uint16_t)port;
	return true;
}

bool host_port_take(struct host_port *parsed, struct span *rest, uint16_t default_port) {
	bool bracketed = skip_letter(rest, '[');
	parsed->port = default_port;
	return set_host(parsed, take_before(rest, bracketed ? ']' : ':')) &&
	       (!bracketed || skip_letter(rest, ']')) &&
	       (!skip_letter(rest, ':') || set_port(parsed, take_before(rest, ':')));
}

bool host_port_parse(struct host_port *parsed, struct span text, uint16_t default_port) {
	struct span rest = text;
	if (host_port_take(parsed, &rest, default_port) && rest.length == 0)
		return true;
	// What follows a percent sign is the interface of a link-local address.
	rest = text;
	struct in6_addr unused;
	parsed->port = default_port;
	return set_host(parsed, take_before(&rest, '%')) &&
	       inet_pton(AF_INET6, parsed->host, &unused) == 1 && set_host(parsed, text);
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

static union socket_address address_of_entry(const struct addrinfo *entry, uint16_t port) {
	union socket_address address = {0};
	memcpy(&address, entry->ai_addr, entry->ai_addrlen);
	// Both families keep the port in the same place.
	address.ipv4.sin_port = htons(port);
	return address;
}

int host_port_resolve_all(const struct host_port *name,
			  union socket_address addresses[HOST_ADDRESS_LIMIT], struct error *error) {
	struct addrinfo *found;
	int status = getaddrinfo(name->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_DGRAM},
				 &found);
	if (status != 0)
		return error_set(error, -EHOSTUNREACH,
				 "cannot find host '%s': %s; correct it, or give its address",
				 name->host, gai_strerror(status));
	int count = 0;
	const struct addrinfo *entry = found;
	do {
		addresses[count++] = address_of_entry(entry, name->port);
	} while ((entry = entry->ai_next) != NULL && count < HOST_ADDRESS_LIMIT);
	freeaddrinfo(found);
	return count;
}

int host_port_resolve(const struct host_port *name, union socket_address *address,
		      struct error *error) {
	if (is_partial_address(name->host))
		return error_set(error, -EINVAL, "'%s' is not a host; write HOST:PORT", name->host);
	union socket_address addresses[HOST_ADDRESS_LIMIT] = {0};
	int count = host_port_resolve_all(name, addresses, error);
	if (count < 0)
		return count;
	// A name with both families is most often "localhost", and servers listen on 127.0.0.1.
	int chosen = 0;
	while (chosen < count && addresses[chosen].any.sa_family != AF_INET)
		chosen++;
	*address = addresses[chosen < count ? chosen : 0];
	return 0;
}

bool socket_address_parse(union socket_address *address, const char *text) {
	struct host_port name = {.host = "127.0.0.1"};
	if (!set_port(&name, span_of(text)) &&
	    (!host_port_parse(&name, span_of(text), 0) || name.port == 0))
		return false;
	struct addrinfo *found;
	if (is_partial_address(name.host) ||
	    getaddrinfo(name.host, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found) !=
		    0)
		return false;
	*address = address_of_entry(found, name.port);
	freeaddrinfo(found);
	return true;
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
