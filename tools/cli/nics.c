// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/nics.h"

#include "common/base/span.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>

#define ETHERNET_CLASS "0x0200"

// virtio puts a device of its own between the PCI function and the interface.
static void find_interface(struct nic *nic, const struct host *host) {
	const char *places[] = {"net/*", "virtio*/net/*"};
	for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
		char pattern[PATH_MAX];
		snprintf(pattern, sizeof(pattern), "%s" PCI_DEVICES "/%s/%s", host->root, nic->pci,
			 places[i]);
		glob_t found;
		if (glob(pattern, 0, NULL, &found) == 0)
			snprintf(nic->interface, IFNAMSIZ, "%s", basename(found.gl_pathv[0]));
		globfree(&found);
	}
}

static void read_state(struct nic *nic, const struct host *host) {
	const char *name = nic->interface;
	char route[IFNAMSIZ + 16];
	snprintf(route, sizeof(route), "\n%s\t00000000\t", name);
	nic->has_default_route = strstr(host_read(host, "/proc/net/route").text, route) != NULL;
	nic->up = strcmp(host_read(host, "/sys/class/net/%s/operstate", name).text, "up") == 0;
	nic->bonded =
		host_read(host, "/sys/class/net/%s/bonding_slave/state", name).text[0] != '\0' ||
		host_read(host, "/sys/class/net/%s/bonding/mode", name).text[0] != '\0';
}

void nic_read(struct nic *nic, const struct host *host, const char *pci) {
	*nic = (struct nic){.node = host_node_of_pci(host, pci)};
	snprintf(nic->pci, sizeof(nic->pci), "%s", pci);
	snprintf(nic->driver, sizeof(nic->driver), "%.31s", pci_driver(host, pci).text);
	find_interface(nic, host);
	if (nic->interface[0] != '\0')
		read_state(nic, host);
}

bool nic_read_interface(struct nic *nic, const struct host *host, const char *name) {
	*nic = (struct nic){0};
	if (snprintf(nic->interface, IFNAMSIZ, "%s", name) >= IFNAMSIZ ||
	    host_read(host, "/sys/class/net/%s/operstate", name).text[0] == '\0')
		return false;
	nic->node = host_node_of_interface(host, name);
	read_state(nic, host);
	return true;
}

void nic_list_read(struct nic_list *list, const struct host *host) {
	char pattern[PATH_MAX];
	snprintf(pattern, sizeof(pattern), "%s" PCI_DEVICES "/*", host->root);
	glob_t found = {0};
	glob(pattern, 0, NULL, &found);
	list->count = 0;
	for (size_t i = 0; i < found.gl_pathc && list->count < NIC_LIMIT; i++) {
		const char *pci = basename(found.gl_pathv[i]);
		struct host_text class = host_read(host, PCI_DEVICES "/%s/class", pci);
		if (span_starts_with(span_of(class.text), SPAN(ETHERNET_CLASS)))
			nic_read(&list->nics[list->count++], host, pci);
	}
	globfree(&found);
}
