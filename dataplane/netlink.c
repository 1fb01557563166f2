// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "netlink.h"

#include <errno.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <stdalign.h>
#include <unistd.h>

// The kernel sends no part of a dump that is longer.
#define MESSAGE_LIMIT_BYTES 32768

struct visit {
	netlink_visitor *visit;
	void *context;
};

int netlink_subscribe(struct mnl_socket **events, struct error *error) {
	unsigned groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR;
	*events = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	if (*events == NULL || mnl_socket_bind(*events, groups, MNL_SOCKET_AUTOPID) < 0 ||
	    fcntl(mnl_socket_get_fd(*events), F_SETOWN, getpid()) < 0 ||
	    fcntl(mnl_socket_get_fd(*events), F_SETFL, O_NONBLOCK | O_ASYNC) < 0)
		return error_set(error, -errno, "cannot watch the network through netlink: %m");
	return 0;
}

bool netlink_take_events(struct mnl_socket *events, void (*removed)(void *context, unsigned index),
			 void *context) {
	alignas(struct nlmsghdr) char buffer[MESSAGE_LIMIT_BYTES];
	for (bool any = false;; any = true) {
		int length = (int)mnl_socket_recvfrom(events, buffer, sizeof(buffer));
		if (length < 0 && errno != ENOBUFS)
			return any;
		for (const struct nlmsghdr *message = (const void *)buffer;
		     mnl_nlmsg_ok(message, length); message = mnl_nlmsg_next(message, &length)) {
			const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
			// With another family, it has only left a bridge.
			if (message->nlmsg_type == RTM_DELLINK && link->ifi_family == AF_UNSPEC)
				removed(context, (unsigned)link->ifi_index);
		}
	}
}

static const struct nlattr *find_attribute(const void *start, const void *end, uint16_t type) {
	for (const struct nlattr *attribute = start;
	     mnl_attr_ok(attribute, (int)((const char *)end - (const char *)attribute));
	     attribute = mnl_attr_next(attribute))
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}

static const struct nlattr *attribute_of(const struct nlmsghdr *message, size_t header_bytes,
					 uint16_t type) {
	return find_attribute(mnl_nlmsg_get_payload_offset(message, header_bytes),
			      mnl_nlmsg_get_payload_tail(message), type);
}

// A default route has no attribute for its address.
static struct network network_of(int family, const struct nlattr *attribute, unsigned bits) {
	struct in6_addr address = family == AF_INET ? address_from_ipv4(INADDR_ANY) : in6addr_any;
	if (attribute != NULL) {
		size_t length = MIN(mnl_attr_get_payload_len(attribute), sizeof(address));
		memcpy(address.s6_addr + sizeof(address) - length, mnl_attr_get_payload(attribute),
		       length);
	}
	return network_of_prefix(address, bits);
}

static bool is_ip(int family) {
	return family == AF_INET || family == AF_INET6;
}

static int take_address(const struct nlmsghdr *message, void *argument) {
	const struct visit *visit = argument;
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	// Duplicate address detection has yet to pass it.
	bool tentative =
		(header->ifa_flags & IFA_F_TENTATIVE) && !(header->ifa_flags & IFA_F_OPTIMISTIC);
	// Where both are given, IFA_ADDRESS is the peer's.
	const struct nlattr *address = attribute_of(message, sizeof(*header), IFA_LOCAL);
	if (address == NULL)
		address = attribute_of(message, sizeof(*header), IFA_ADDRESS);
	if (is_ip(header->ifa_family) && !tentative && address != NULL) {
		struct network network =
			network_of(header->ifa_family, address, header->ifa_prefixlen);
		visit->visit(visit->context, &network, header->ifa_index);
	}
	return MNL_CB_OK;
}

static int take_route(const struct nlmsghdr *message, void *argument) {
	const struct visit *visit = argument;
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *metrics = attribute_of(message, sizeof(*header), RTA_METRICS);
	if (!is_ip(header->rtm_family) || header->rtm_type != RTN_UNICAST || metrics == NULL)
		return MNL_CB_OK;
	const struct nlattr *mtu =
		find_attribute(mnl_attr_get_payload(metrics),
			       (const char *)metrics + mnl_attr_get_len(metrics), RTAX_MTU);
	if (mtu != NULL) {
		struct network network = network_of(header->rtm_family,
						    attribute_of(message, sizeof(*header), RTA_DST),
						    header->rtm_dst_len);
		visit->visit(visit->context, &network, mnl_attr_get_u32(mtu));
	}
	return MNL_CB_OK;
}

// Each dump has a socket of its own, so that none reads what a broken one left behind.
static int dump(uint16_t type, size_t header_bytes, mnl_cb_t take, struct visit visit) {
	struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	if (socket == NULL)
		return -errno;
	alignas(struct nlmsghdr) char buffer[MESSAGE_LIMIT_BYTES];
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	// All zero, it asks for every family, and for cached routes beside the others.
	mnl_nlmsg_put_extra_header(request, header_bytes);
	int status = mnl_socket_sendto(socket, request, request->nlmsg_len) < 0 ? MNL_CB_ERROR
										: MNL_CB_OK;
	while (status == MNL_CB_OK) {
		ssize_t length = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));
		status = length < 0 ? MNL_CB_ERROR
				    : mnl_cb_run(buffer, (size_t)length, 0, 0, take, &visit);
	}
	status = status == MNL_CB_STOP ? 0 : -errno;
	mnl_socket_close(socket);
	return status;
}

int netlink_visit_addresses(netlink_visitor *visit, void *context) {
	return dump(RTM_GETADDR, sizeof(struct ifaddrmsg), take_address,
		    (struct visit){visit, context});
}

int netlink_visit_route_mtus(netlink_visitor *visit, void *context) {
	return dump(RTM_GETROUTE, sizeof(struct rtmsg), take_route, (struct visit){visit, context});
}
