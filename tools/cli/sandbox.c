// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/sandbox.h"

#include "common/base/log.h"
#include "common/topology/netlink.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

// Sandbox n is 198.18.n.0/30, from the block that RFC 2544 sets aside for benchmarks.
#define NETWORK_BASE 0xc6120000U
#define NETWORK_BITS 30
#define SANDBOX_LIMIT 256
#define OWN_NAMESPACE "/proc/self/ns/net"

struct sandbox {
	char host_interface[IFNAMSIZ];
	struct in6_addr host_address;
	struct in6_addr service_address;
};

static struct sandbox sandbox_numbered(unsigned number) {
	struct sandbox sandbox = {
		.host_address = address_from_ipv4(htonl(NETWORK_BASE | number << 8 | 1)),
		.service_address = address_from_ipv4(htonl(NETWORK_BASE | number << 8 | 2)),
	};
	snprintf(sandbox.host_interface, IFNAMSIZ, "memlane%u", number);
	return sandbox;
}

// Takes the first sandbox whose name and network the host does not use.
static int add_veth(struct sandbox *sandbox, int inner, unsigned queue_count, struct error *error) {
	struct network_list host_networks = {0};
	// On a host with more networks than the list holds, the first ones are still avoided.
	network_list_add_interface(&host_networks, NULL, error);
	for (unsigned number = 0; number < SANDBOX_LIMIT; number++) {
		*sandbox = sandbox_numbered(number);
		if (network_list_contains(&host_networks, &sandbox->service_address))
			continue;
		int status = netlink_add_veth(sandbox->host_interface, SANDBOX_INTERFACE, inner,
					      queue_count, error);
		if (status != -EEXIST)
			return status;
	}
	return error_set(error, -EADDRINUSE,
			 "this host uses all of 198.18.0.0/16; use --interface instead");
}

static int bring_up(const char *interface, struct in6_addr address, struct error *error) {
	struct network network = network_of_prefix(address, NETWORK_BITS);
	int status = netlink_add_address(interface, &network, error);
	return status < 0 ? status : netlink_set_link_up(interface, NULL, 0, error);
}

static int enter(int namespace, struct error *error) {
	if (setns(namespace, CLONE_NEWNET) < 0)
		return error_set(error, -errno, "cannot enter a network namespace: %m");
	return 0;
}

// Joins two namespaces, and leaves this process in the inner one.
static int connect_namespaces(int outer, int inner, unsigned queue_count, struct error *error) {
	struct sandbox sandbox;
	int status = enter(outer, error);
	if (status == 0)
		status = add_veth(&sandbox, inner, queue_count, error);
	if (status == 0)
		status = bring_up(sandbox.host_interface, sandbox.host_address, error);
	if (status == 0)
		status = enter(inner, error);
	if (status == 0)
		status = bring_up(SANDBOX_INTERFACE, sandbox.service_address, error);
	if (status == 0)
		status = netlink_set_link_up("lo", NULL, 0, error);
	if (status == 0)
		log_info(
			"the sandbox is behind the interface %s, which goes when this program ends",
			sandbox.host_interface);
	return status;
}

int sandbox_enter(unsigned queue_count, struct error *error) {
	int outer = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
	int inner = outer >= 0 && unshare(CLONE_NEWNET) == 0 ? open(OWN_NAMESPACE, O_RDONLY) : -1;
	int status = inner >= 0
			     ? connect_namespaces(outer, inner, queue_count, error)
			     : error_set(error, -errno,
					 "cannot make a network namespace: %m; run as root, or run "
					 "memlane-control alone");
	if (inner >= 0)
		close(inner);
	if (outer >= 0)
		close(outer);
	return status;
}

void sandbox_remove(void) {
	struct error ignored;
	netlink_delete_link(SANDBOX_INTERFACE, &ignored);
}
