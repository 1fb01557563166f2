// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/net/network.h"

#include "common/base/span.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>

#define IPV4_BITS 32
#define IPV6_BITS 128

struct in6_addr address_from_socket(const struct sockaddr *socket_address) {
	if (socket_address->sa_family == AF_INET6)
		return ((const struct sockaddr_in6 *)socket_address)->sin6_addr;
	return address_from_ipv4(((const struct sockaddr_in *)socket_address)->sin_addr.s_addr);
}

struct address_text address_format(const struct in6_addr *address) {
	struct address_text result;
	if (address_is_ipv4(address))
		inet_ntop(AF_INET, &address->s6_addr32[3], result.text, sizeof(result.text));
	else
		inet_ntop(AF_INET6, address, result.text, sizeof(result.text));
	return result;
}

static struct in6_addr mask_of_length(uint64_t bits) {
	struct in6_addr mask = {0};
	for (uint64_t bit = 0; bit < bits; bit++)
		mask.s6_addr[bit / 8] |= 0x80 >> bit % 8;
	return mask;
}

struct network network_of_prefix(struct in6_addr address, unsigned bits) {
	unsigned mapped_bits = address_is_ipv4(&address) ? IPV6_BITS - IPV4_BITS : 0;
	return (struct network){address, mask_of_length(MIN(mapped_bits + bits, IPV6_BITS))};
}

static bool network_read(struct span text, struct network *network) {
	const char *slash = memchr(text.data, '/', text.length);
	struct span host = {text.data, slash != NULL ? (size_t)(slash - text.data) : text.length};
	char name[INET6_ADDRSTRLEN];
	if (snprintf(name, sizeof(name), "%.*s", SPAN_FORMAT(host)) >= (int)sizeof(name))
		return false;

	in_addr_t ipv4;
	uint64_t width = inet_pton(AF_INET, name, &ipv4) == 1 ? IPV4_BITS : IPV6_BITS;
	if (width == IPV4_BITS)
		network->address = address_from_ipv4(ipv4);
	else if (inet_pton(AF_INET6, name, &network->address) != 1)
		return false;

	uint64_t bits = width;
	if (slash != NULL &&
	    (!span_to_unsigned(span_skip(text, host.length + 1), &bits) || bits > width))
		return false;
	network->mask = mask_of_length(IPV6_BITS - width + bits);
	return true;
}

int network_list_add(struct network_list *list, struct network network, struct error *error) {
	for (size_t i = 0; i < list->count; i++)
		if (memcmp(&list->networks[i], &network, sizeof(network)) == 0)
			return 0;
	if (list->count == NETWORK_LIST_LIMIT)
		return error_set(error, -E2BIG, "more than %d networks; name fewer, wider ones",
				 NETWORK_LIST_LIMIT);
	list->networks[list->count++] = network;
	return 0;
}

// Notes in `bare` the first word that gives no bits.
static int parse_words(struct network_list *list, const char *text, struct span *bare,
		       struct error *error) {
	int status = 0;
	do {
		struct span word = {text, strcspn(text, ", ")};
		struct network network;
		if (!network_read(word, &network))
			return error_set(
				error, -EINVAL,
				"'%.*s' is not a network; write it as 10.0.0.0/8 or fd00::/64",
				SPAN_FORMAT(word));
		if (bare->data == NULL && memchr(word.data, '/', word.length) == NULL)
			*bare = word;
		status = network_list_add(list, network, error);
		text += word.length + strspn(text + word.length, ", ");
	} while (status == 0 && *text != '\0');
	return status;
}

int network_list_parse(struct network_list *list, const char *text, struct error *error) {
	return parse_words(list, text, &(struct span){0}, error);
}

int network_list_parse_with_bits(struct network_list *list, const char *text, struct error *error) {
	struct span bare = {0};
	int status = parse_words(list, text, &bare, error);
	if (status < 0 || bare.data == NULL)
		return status;
	return error_set(error, -EINVAL,
			 "'%.*s' lacks the length of its network; write it as "
			 "10.0.0.1/24 or fd00::1/64",
			 SPAN_FORMAT(bare));
}

// An IPv4 address may carry a label, as in eth1:web.
static bool is_on_interface(const struct ifaddrs *entry, const char *name) {
	return span_equal((struct span){entry->ifa_name, strcspn(entry->ifa_name, ":")},
			  span_of(name));
}

static bool network_of_entry(const struct ifaddrs *entry, struct network *network) {
	int family = entry->ifa_addr != NULL ? entry->ifa_addr->sa_family : AF_UNSPEC;
	if (family != AF_INET && family != AF_INET6)
		return false;
	network->address = address_from_socket(entry->ifa_addr);
	network->mask = address_from_socket(entry->ifa_netmask);
	if (family == AF_INET)
		memset(&network->mask, 0xff, (IPV6_BITS - IPV4_BITS) / 8);
	return true;
}

// Either filter may be NULL.
static int add_host_networks(struct network_list *list, const char *name,
			     const struct in6_addr *member, struct error *error) {
	struct ifaddrs *entries;
	if (getifaddrs(&entries) < 0)
		return error_set(error, -errno, "cannot list this host's addresses: %m");
	int status = 0;
	for (const struct ifaddrs *entry = entries; entry && status == 0; entry = entry->ifa_next) {
		struct network network;
		if (network_of_entry(entry, &network) &&
		    (name == NULL ||
		     (is_on_interface(entry, name) && !IN6_IS_ADDR_LINKLOCAL(&network.address))) &&
		    (member == NULL || network_contains(&network, member)))
			status = network_list_add(list, network, error);
	}
	freeifaddrs(entries);
	return status;
}

int network_list_add_interface(struct network_list *list, const char *name, struct error *error) {
	return add_host_networks(list, name, NULL, error);
}

int network_list_add_around(struct network_list *list, const struct in6_addr *address,
			    struct error *error) {
	struct in6_addr any_ipv4 = address_from_ipv4(INADDR_ANY);
	bool is_any = IN6_IS_ADDR_UNSPECIFIED(address) || address_equal(address, &any_ipv4);
	return add_host_networks(list, NULL, is_any ? NULL : address, error);
}

void network_list_add_broadcasts(struct network_list *list, const struct network_list *networks) {
	for (size_t i = 0; i < networks->count && list->count < NETWORK_LIST_LIMIT; i++) {
		struct network network = networks->networks[i];
		in_addr_t host_bits = ~network.mask.s6_addr32[3];
		// Both addresses of a /31 are hosts (RFC 3021).
		if (!address_is_ipv4(&network.address) || ntohl(host_bits) <= 1)
			continue;
		network.address.s6_addr32[3] |= host_bits;
		network.mask = mask_of_length(IPV6_BITS);
		list->networks[list->count++] = network;
	}
}
