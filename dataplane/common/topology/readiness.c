// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/topology/readiness.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define DEVICE "/sys/bus/pci/devices/%s"
#define PAGES "/sys/devices/system/node/node%d/hugepages/hugepages-%" PRIu64 "kB/%s_hugepages"
// An mbuf's header, and its pool's.
#define MBUF_OVERHEAD_BYTES 320
#define PORT_OVERHEAD_BYTES (16 * MEBIBYTE)

bool host_has_iommu_for(const struct host *host, const char *pci_name) {
	return host_read_link(host, DEVICE "/iommu_group", pci_name).text[0] != '\0';
}

int readiness_check_driver(const struct host *host, const struct layout_port *port,
			   struct error *error) {
	const char *name = port->name;
	if (host_read(host, DEVICE "/class", name).text[0] == '\0')
		return error_set(error, -ENODEV, "there is no PCI device %s" CURE "memlane plan",
				 name);
	struct host_text driver = host_read_link(host, DEVICE "/driver", name);
	if (port->kind == PORT_BIFURCATED || strcmp(driver.text, "vfio-pci") == 0)
		return 0;
	char unbind[128] = "";
	if (driver.text[0] != '\0')
		snprintf(unbind, sizeof(unbind), "echo %s > " DEVICE "/driver/unbind && ", name,
			 name);
	return error_set(error, -EBUSY,
			 "%s is bound to %.32s, not vfio-pci" CURE
			 "modprobe vfio-pci && echo vfio-pci > " DEVICE
			 "/driver_override && %secho %s > /sys/bus/pci/drivers_probe",
			 name, driver.text[0] != '\0' ? driver.text : "no driver", name, unbind,
			 name);
}

uint64_t readiness_buffer_bytes(const struct layout *layout,
				const struct polling_settings *settings, int node) {
	uint64_t mbuf_bytes = frame_room_bytes(settings->mtu_bytes) + MBUF_OVERHEAD_BYTES;
	uint64_t bytes = 0;
	for (size_t i = 0; i < layout->map.port_count; i++) {
		const struct port_map *port = &layout->map.ports[i];
		uint64_t mbuf_count = port->queue_count * settings->packet_buffers +
				      (layout->ports[i].has_exception ? EXCEPTION_MBUFS : 0);
		// A device of no known node takes its memory from the first.
		if (port_is_pci(&layout->ports[i]) && MAX(port->node, 0) == node)
			bytes += PORT_OVERHEAD_BYTES + mbuf_count * mbuf_bytes;
	}
	return roundup(bytes, HUGE_PAGE_BYTES);
}

static uint64_t count_pages(const struct host *host, int node, uint64_t page_bytes,
			    const char *which) {
	uint64_t size_kib = page_bytes / KIBIBYTE;
	return strtoull(host_read(host, PAGES, node, size_kib, which).text, NULL, 10);
}

int readiness_check_huge_pages(const struct host *host, int node, struct huge_page_need need,
			       struct error *error) {
	uint64_t page_bytes = need.store_has_gibibyte_pages ? GIBIBYTE : HUGE_PAGE_BYTES;
	uint64_t other_page_bytes = need.store_has_gibibyte_pages ? HUGE_PAGE_BYTES : GIBIBYTE;
	uint64_t other_bytes = count_pages(host, node, other_page_bytes, "free") * other_page_bytes;
	uint64_t needed_bytes =
		need.store_bytes + need.buffer_bytes - MIN(need.buffer_bytes, other_bytes);
	uint64_t free_bytes = count_pages(host, node, page_bytes, "free") * page_bytes;
	if (free_bytes >= needed_bytes)
		return 0;
	uint64_t page_count = count_pages(host, node, page_bytes, "nr") +
			      howmany(needed_bytes - free_bytes, page_bytes);
	return error_set(error, -ENOMEM,
			 "node %d needs %llu MiB of huge pages, and has %llu MiB free%s" CURE
			 "echo %" PRIu64 " > " PAGES,
			 node, needed_bytes / MEBIBYTE, free_bytes / MEBIBYTE,
			 other_bytes > 0 ? " besides pages of another size" : "", page_count, node,
			 (uint64_t)(page_bytes / KIBIBYTE), "nr");
}
