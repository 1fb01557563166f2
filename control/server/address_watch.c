// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/address_watch.h"

#include "base/log.h"

#include <ifaddrs.h>
#include <linux/if.h>

static bool is_internet(const struct sockaddr *address) {
	return address != NULL && (address->sa_family == AF_INET || address->sa_family == AF_INET6);
}

// No interface lists all of 127.0.0.0/8, and none of it is ever lost.
static bool is_loopback(const struct in6_addr *address) {
	return address_is_ipv4(address) ? address->s6_addr[12] == IN_LOOPBACKNET
					: IN6_IS_ADDR_LOOPBACK(address);
}

static void add(struct address_watch *watch, const struct sockaddr *socket, bool is_connection) {
	struct in6_addr address = address_from_socket(socket);
	if (is_loopback(&address))
		return;
	pthread_mutex_lock(&watch->lock);
	struct watched_address *watched = watch->addresses;
	while (watched < watch->addresses + watch->count &&
	       !address_equal(&watched->address, &address))
		watched++;
	if (watched < watch->addresses + ARRAY_LENGTH(watch->addresses)) {
		watch->count += watched == watch->addresses + watch->count;
		watched->address = address;
		watched->is_configured |= !is_connection;
		watched->is_used |= is_connection;
		watched->was_reachable |= is_connection;
	}
	pthread_mutex_unlock(&watch->lock);
}

void address_watch_init(struct address_watch *watch, const struct listeners *listeners) {
	*watch = (struct address_watch){.lock = PTHREAD_MUTEX_INITIALIZER};
	for (size_t i = 0; i < listeners->count; i++) {
		const union socket_address *address = &listeners->sockets[i].address;
		if (listeners->sockets[i].type == SOCK_STREAM && is_internet(&address->any) &&
		    !socket_address_is_wildcard(address))
			add(watch, &address->any, false);
	}
}

void address_watch_add_connection(struct address_watch *watch, int descriptor) {
	union socket_address local = {0};
	if (getsockname(descriptor, &local.any, &(socklen_t){sizeof(local)}) == 0 &&
	    is_internet(&local.any))
		add(watch, &local.any, true);
}

// NULL if no interface that has the address has a carrier. IFF_RUNNING can follow that a second
// late.
static const struct ifaddrs *find_interface(const struct ifaddrs *entry,
					    const struct in6_addr *wanted) {
	for (; entry != NULL; entry = entry->ifa_next) {
		if (!is_internet(entry->ifa_addr) || !(entry->ifa_flags & IFF_LOWER_UP))
			continue;
		struct in6_addr address = address_from_socket(entry->ifa_addr);
		if (address_equal(&address, wanted))
			break;
	}
	return entry;
}

static bool update(struct watched_address *watched, bool reachable, uint64_t limit_ms) {
	uint64_t now_ms = clock_steady_ms();
	bool was_counted = watched->outage_counted;
	if (reachable) {
		if (watched->lost_ms != 0 && watched->was_reachable)
			log_info("%s can be reached again", address_format(&watched->address).text);
		watched->was_reachable = true;
		watched->lost_ms = 0;
		watched->outage_counted = false;
		return was_counted;
	}
	if (watched->lost_ms == 0 && watched->was_reachable)
		log_warning("%s has lost its interface or its link; writes to it cannot arrive",
			    address_format(&watched->address).text);
	if (watched->lost_ms == 0)
		watched->lost_ms = now_ms;
	watched->outage_counted |= watched->is_used && now_ms - watched->lost_ms >= limit_ms;
	return watched->outage_counted && !was_counted;
}

bool address_watch_poll(struct address_watch *watch, uint64_t limit_ms, struct in6_addr *address) {
	struct ifaddrs *interfaces;
	if (watch->count == 0 || getifaddrs(&interfaces) < 0)
		return false;
	bool found = false;
	pthread_mutex_lock(&watch->lock);
	for (size_t i = 0; i < watch->count; i++) {
		struct watched_address *watched = &watch->addresses[i];
		const struct ifaddrs *interface = find_interface(interfaces, &watched->address);
		if (interface != NULL)
			watched->is_on_exception_port = span_starts_with(
				span_of(interface->ifa_name), SPAN(EXCEPTION_NAME_PREFIX));
		if (!watched->is_on_exception_port &&
		    update(watched, interface != NULL, limit_ms)) {
			*address = watched->address;
			found = true;
		}
	}
	pthread_mutex_unlock(&watch->lock);
	freeifaddrs(interfaces);
	return found;
}

void address_watch_describe(struct address_watch *watch, struct buffer *faults) {
	pthread_mutex_lock(&watch->lock);
	for (size_t i = 0; i < watch->count; i++) {
		const struct watched_address *watched = &watch->addresses[i];
		if (watched->is_configured && watched->was_reachable && watched->lost_ms != 0)
			buffer_append_format(faults, "writes cannot reach %s\n",
					     address_format(&watched->address).text);
	}
	pthread_mutex_unlock(&watch->lock);
}
