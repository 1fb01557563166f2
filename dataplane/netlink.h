// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the kernel knows of links, addresses and routes. None of it needs a privilege.

#pragma once

#include "common/net/network.h"

struct mnl_socket;

// From now on, each change of a link or an address raises SIGIO, which the caller has blocked.
int netlink_subscribe(struct mnl_socket **events, struct error *error);

// Reads the events that wait. True if there were any, or if some were lost. `removed` is told of
// each interface that was deleted or has left the namespace.
bool netlink_take_events(struct mnl_socket *events, void (*removed)(void *context, unsigned index),
			 void *context);

// `number` is an address's interface, or a route's MTU.
typedef void netlink_visitor(void *context, const struct network *network, uint32_t number);

// These return a negative errno if the list was cut short, or changed while it was being read.

// Visits each address at which the kernel takes connections.
int netlink_visit_addresses(netlink_visitor *visit, void *context);

// Visits each route that has an MTU, and each host for which a router has reported one.
int netlink_visit_route_mtus(netlink_visitor *visit, void *context);
