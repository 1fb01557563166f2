// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/sandbox.h"

#include "common/net/network.h"
#include "common/topology/ip.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

// Sandbox n is 198.18.n.0/30, from the block that RFC 2544 sets aside for benchmarks.
#define NETWORK_PREFIX "198.18."
#define NETWORK_BASE 0xc6120000U
#define SANDBOX_LIMIT 256
#define OWN_NAMESPACE "/proc/self/ns/net"

static bool is_taken(const struct sandbox *sandbox, const struct network_list *host_networks) {
	struct in6_addr address = address_from_ipv4(htonl(NETWORK_BASE | sandbox->number << 8 | 2));
	return if_nametoindex(sandbox->host_interface) != 0 ||
	       network_list_contains(host_networks, &address);
}

static int add_pair(struct sandbox *sandbox, int inner, unsigned queue_count, struct error *error) {
	struct network_list host_networks = {0};
	// On a host with more networks than the list holds, the first ones are still avoided.
	network_list_add_interface(&host_networks, NULL, error);
	for (sandbox->number = 0; sandbox->number < SANDBOX_LIMIT; sandbox->number++) {
		snprintf(sandbox->host_interface, IFNAMSIZ, "memlane%u", sandbox->number);
		if (is_taken(sandbox, &host_networks))
			continue;
		int status =
			run_ip(error,
			       "link add %s numtxqueues %u numrxqueues %u type veth peer name %s "
			       "numtxqueues %u numrxqueues %u netns /proc/self/fd/%d",
			       sandbox->host_interface, queue_count, queue_count, SANDBOX_INTERFACE,
			       queue_count, queue_count, inner);
		// Another sandbox may have taken the name meanwhile.
		if (status == 0 || !is_taken(sandbox, &host_networks))
			return status;
	}
	return error_set(error, -EADDRINUSE,
			 "this host uses all of " NETWORK_PREFIX "0.0/16; use --interface instead");
}

static int raise_end(const struct sandbox *sandbox, const char *interface, unsigned host,
		     struct error *error) {
	int status = run_ip(error, "address add " NETWORK_PREFIX "%u.%u/30 dev %s", sandbox->number,
			    host, interface);
	return status < 0 ? status : run_ip(error, "link set %s up", interface);
}

static int enter(int namespace, struct error *error) {
	if (setns(namespace, CLONE_NEWNET) < 0)
		return error_set(error, -errno, "cannot enter a network namespace: %m");
	return 0;
}

static int furnish(struct sandbox *sandbox, int outer, int inner, unsigned queue_count,
		   struct error *error) {
	int status = enter(outer, error);
	if (status == 0)
		status = add_pair(sandbox, inner, queue_count, error);
	if (status == 0)
		status = raise_end(sandbox, sandbox->host_interface, 1, error);
	if (status == 0)
		status = enter(inner, error);
	if (status == 0)
		status = raise_end(sandbox, SANDBOX_INTERFACE, 2, error);
	return status < 0 ? status : run_ip(error, "link set lo up");
}

int sandbox_enter(struct sandbox *sandbox, unsigned queue_count, struct error *error) {
	int outer = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
	int inner = outer >= 0 && unshare(CLONE_NEWNET) == 0 ? open(OWN_NAMESPACE, O_RDONLY) : -1;
	int status = inner >= 0
			     ? furnish(sandbox, outer, inner, queue_count, error)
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
	if (if_nametoindex(SANDBOX_INTERFACE) != 0)
		run_ip(&ignored, "link delete " SANDBOX_INTERFACE);
}
