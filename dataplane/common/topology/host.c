// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/topology/host.h"

#include <errno.h>
#include <hwloc.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static void add_cpu(struct host *host, hwloc_topology_t topology, hwloc_obj_t thread) {
	hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, thread);
	host->cpus[thread->os_index] = (struct host_cpu){
		.present = true,
		.node = hwloc_bitmap_first(thread->nodeset),
		.core = (core != NULL ? core : thread)->logical_index,
	};
	host->cpu_limit = MAX(host->cpu_limit, thread->os_index + 1);
}

static void take_topology(struct host *host, hwloc_topology_t topology) {
	hwloc_obj_t machine = hwloc_get_root_obj(topology);
	host->memory_bytes = machine->total_memory;
	host->node_limit = hwloc_bitmap_last(machine->nodeset) + 1;
	for (hwloc_obj_t thread = NULL;
	     (thread = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, thread)) != NULL;)
		if (thread->os_index < CPU_SETSIZE)
			add_cpu(host, topology, thread);
}

int host_load(struct host *host, const char *root, struct error *error) {
	*host = (struct host){.root = root != NULL ? root : ""};
	hwloc_topology_t topology;
	if (hwloc_topology_init(&topology) < 0)
		return error_set(error, -errno, "cannot read the host's topology: %m");
	// CPUs set aside for pollers may lie outside the caller's cpuset, and be busy.
	hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
						   HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
	int status = hwloc_topology_load(topology);
	if (status == 0)
		take_topology(host, topology);
	else
		status = error_set(error, -errno, "cannot read the host's topology: %m");
	hwloc_topology_destroy(topology);
	return status;
}

static __attribute__((format(printf, 3, 0))) void
write_path(char path[PATH_MAX], const struct host *host, const char *format, va_list arguments) {
	int length = snprintf(path, PATH_MAX / 2, "%s", host->root);
	vsnprintf(path + MIN(length, PATH_MAX / 2), PATH_MAX / 2, format, arguments);
}

struct host_text host_read(const struct host *host, const char *format, ...) {
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	write_path(path, host, format, arguments);
	va_end(arguments);
	struct host_text result = {""};
	FILE *file = fopen(path, "re");
	if (file == NULL)
		return result;
	size_t length = fread(result.text, 1, sizeof(result.text) - 1, file);
	fclose(file);
	if (length > 0 && result.text[length - 1] == '\n')
		result.text[length - 1] = '\0';
	return result;
}

struct host_text host_read_link(const struct host *host, const char *format, ...) {
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	write_path(path, host, format, arguments);
	va_end(arguments);
	struct host_text target = {""};
	struct host_text result = {""};
	if (readlink(path, target.text, sizeof(target.text) - 1) > 0)
		snprintf(result.text, sizeof(result.text), "%s", basename(target.text));
	return result;
}

int host_node_of(const struct host *host, const char *directory, const char *name) {
	struct host_text node = host_read(host, "/sys/%s/%s/numa_node", directory, name);
	return node.text[0] != '\0' ? (int)strtol(node.text, NULL, 10) : NODE_UNKNOWN;
}

// virtio puts a device of its own between the PCI function and the interface.
int host_node_of_interface(const struct host *host, const char *name) {
	char device[PATH_MAX / 4];
	snprintf(device, sizeof(device), "%s/device", name);
	int node = host_node_of(host, "class/net", device);
	snprintf(device, sizeof(device), "%s/device/..", name);
	return node != NODE_UNKNOWN ? node : host_node_of(host, "class/net", device);
}
