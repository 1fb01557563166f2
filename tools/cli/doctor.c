// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane doctor: whether this host is ready for a configuration, and what would make it so. Each
// check_ function reports its own findings, and examine() gives their order.

#include "cli/commands.h"
#include "cli/nics.h"
#include "common/base/buffer.h"
#include "common/base/log.h"
#include "common/config/control_settings.h"
#include "common/store/store.h"
#include "common/topology/interface.h"
#include "common/topology/port_map.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define FIX_KERNEL_ARGUMENTS(arguments)                                    \
	FIX_COMMAND "mkdir -p /etc/default/grub.d && echo "                \
		    "'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX " arguments \
		    "\"' >> /etc/default/grub.d/memlane.cfg && update-grub # then reboot"

struct doctor {
	struct control_settings control;
	struct dataplane_settings dataplane;
	const char *root;
	struct host host;
	struct port_map map;
	unsigned fault_count;
};

static const struct option_row rows[] = {
	{"root", 0, OPTION_TEXT, offsetof(struct doctor, root), "DIRECTORY", NULL, 0, 0,
	 "read /sys and /proc from this copy; HWLOC_XMLFILE then gives the CPUs"},
	DATAPLANE_OPTION_ROWS(offsetof(struct doctor, dataplane)),
};

static const struct option_table table = {
	.command = "memlane doctor",
	.summary = "Checks this host against the planes' --config or flags, and prints the command "
		   "that mends each fault. It changes nothing.",
	.rows = rows,
	.row_count = ARRAY_LENGTH(rows),
};

enum verdict {
	VERDICT_OK,
	VERDICT_ADVICE,
	VERDICT_FAULT
};

// Prints one finding. The command that mends it gets a line of its own, for copying.
static PRINTF_LIKE(3) void report(struct doctor *doctor, enum verdict verdict, const char *format,
				  ...) {
	static const char *const names[] = {"ok", "advice", "FAULT"};
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	const char *command = strstr(text, FIX_COMMAND);
	printf("%-7s%.*s\n", names[verdict], command != NULL ? (int)(command - text) : INT_MAX,
	       text);
	if (command != NULL)
		printf("       run: %s\n", command + strlen(FIX_COMMAND));
	doctor->fault_count += verdict == VERDICT_FAULT;
}

static bool host_has_address(const struct in6_addr *address) {
	struct network_list own = {0};
	struct error ignored;
	network_list_add_interface(&own, NULL, &ignored);
	return network_list_has_address(&own, address);
}

// On a NIC that the kernel shares, only the kernel answers ARP and TCP, so it needs the addresses
// too. With --root they cannot be checked, since a copy of /sys shows no addresses.
static void check_kernel_addresses(struct doctor *doctor, const struct network_list *addresses,
				   const char *interface) {
	for (size_t i = 0; i < addresses->count && doctor->root == NULL; i++) {
		const struct network *network = &addresses->networks[i];
		struct address_text address = address_format(&network->address);
		if (!host_has_address(&network->address))
			report(doctor, VERDICT_FAULT,
			       "the kernel lacks the address %s" FIX_COMMAND
			       "ip address add %s/%d dev %s",
			       address.text, address.text, network_prefix_bits(network), interface);
	}
}

static bool is_a_port(const struct doctor *doctor, const char *pci) {
	for (size_t i = 0; i < doctor->map.port_count; i++)
		if (strcmp(doctor->map.ports[i].name, pci) == 0)
			return true;
	return false;
}

// Whether a device with this driver does no DMA on the kernel's behalf.
static bool driver_suits_vfio(const char *driver) {
	return driver[0] == '\0' || strcmp(driver, "vfio-pci") == 0 ||
	       strcmp(driver, "pci-stub") == 0 || strcmp(driver, "pcieport") == 0;
}

// VFIO needs every device of an IOMMU group, and the ports of one card often share a group. No
// command is given to copy, since the other device may be a disk, or the operator's login NIC.
static void check_iommu_group(struct doctor *doctor, const char *name) {
	char pattern[PATH_MAX];
	snprintf(pattern, sizeof(pattern), "%s" PCI_DEVICES "/%s/iommu_group/devices/*",
		 doctor->host.root, name);
	glob_t found = {0};
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct nic other;
		nic_read(&other, &doctor->host, basename(found.gl_pathv[i]));
		if (!is_a_port(doctor, other.pci) && !driver_suits_vfio(other.driver))
			report(doctor, VERDICT_FAULT,
			       "%s shares its IOMMU group with %s, which is bound to %s; unbind "
			       "that if the host can spare it, or plan again with --interface",
			       name, other.pci, other.driver);
	}
	globfree(&found);
}

static void check_pci(struct doctor *doctor, const struct port_spec *port) {
	struct error error;
	struct nic nic;
	nic_read(&nic, &doctor->host, port->name);
	int status = pci_check_driver(&doctor->host, port->name, &error);
	if (status == -EBUSY && (nic.has_default_route || nic.bonded))
		report(doctor, VERDICT_ADVICE,
		       "%s is %s, which %s: binding it may cut this host off", port->name,
		       nic.interface, nic.bonded ? "is in a bond" : "has the default route");
	if (status < 0)
		report(doctor, VERDICT_FAULT, "%s", error.text);
	else
		report(doctor, VERDICT_OK, "%s is bound to %s", port->name, nic.driver);
	if (port->kind == PORT_BIFURCATED)
		check_kernel_addresses(doctor, &port->addresses, nic.interface);
	if (status == -ENODEV || port->kind == PORT_BIFURCATED)
		return;
	if (pci_has_iommu(&doctor->host, port->name))
		report(doctor, VERDICT_OK, "%s is behind an IOMMU", port->name);
	else
		report(doctor, VERDICT_FAULT,
		       "%s is behind no IOMMU, which the firmware and the kernel must both "
		       "enable" FIX_KERNEL_ARGUMENTS("intel_iommu=on iommu=pt"),
		       port->name);
	check_iommu_group(doctor, port->name);
}

static void check_listeners(struct doctor *doctor, const struct network_list *addresses) {
	for (size_t i = 0; i < addresses->count; i++)
		if (!control_settings_listen_at(&doctor->control, &addresses->networks[i].address))
			report(doctor, VERDICT_ADVICE,
			       "writes and leases at %s need the control plane; add it to listen "
			       "in [memlane]",
			       address_format(&addresses->networks[i].address).text);
}

static void check_interface(struct doctor *doctor, const struct port_spec *port) {
	struct network_list own = {0};
	struct error error;
	struct network_list *unnamed = port->addresses.count == 0 ? &own : NULL;
	if (interface_check(port->device, port->queue_count, unnamed, &error) < 0)
		report(doctor, VERDICT_FAULT, "%s", error.text);
	else
		report(doctor, VERDICT_OK, "%s is up, with its queues", port->name);
	check_kernel_addresses(doctor, &port->addresses, port->name);
	check_listeners(doctor, &own);
}

static void check_port(struct doctor *doctor, const struct port_spec *port) {
	if (port_is_pci(port))
		check_pci(doctor, port);
	if (port->kind == PORT_INTERFACE)
		check_interface(doctor, port);
	check_listeners(doctor, &port->addresses);
}

// `failure` is the errno of the stat() that was to fill `file`, or 0.
static void check_old_store(struct doctor *doctor, const struct stat *file, int failure) {
	const struct cache_settings *cache = &doctor->control.cache;
	if (failure != 0)
		report(doctor, VERDICT_FAULT, "cannot examine the store %s: %s; %s",
		       cache->store_path, strerror(failure),
		       failure == EACCES ? "run as root" : "change store");
	else if (!S_ISREG(file->st_mode))
		report(doctor, VERDICT_FAULT,
		       "%s is not a regular file; have store name a file on tmpfs or hugetlbfs",
		       cache->store_path);
	else if (file->st_size != 0 && (uint64_t)file->st_size != cache->size_bytes &&
		 !cache->discard_unusable)
		report(doctor, VERDICT_FAULT,
		       "the store's file has %llu MiB, and memory-limit is %llu MiB; stop both "
		       "planes and remove the file, which empties the cache",
		       (uint64_t)file->st_size / MEBIBYTE, cache->size_bytes / MEBIBYTE);
}

// The size of the huge pages that a store yet to be made will take, or 0. The service may make the
// store's directory as it starts, so this looks at the nearest directory that exists.
static uint64_t new_store_page_bytes(const struct doctor *doctor, char *path) {
	struct statfs system = {0};
	for (char *directory = dirname(path); statfs(directory, &system) < 0 && directory[1];)
		directory = dirname(directory);
	if (system.f_type == HUGETLBFS_MAGIC)
		return (uint64_t)system.f_bsize;
	struct span name = span_of(doctor->control.cache.store_path);
	return span_starts_with(name, SPAN("/dev/hugepages/")) ? HUGE_PAGE_BYTES : 0;
}

static void check_store_size(struct doctor *doctor, uint64_t page_bytes) {
	uint64_t size_bytes = doctor->control.cache.size_bytes;
	if (page_bytes != 0 && size_bytes % page_bytes != 0)
		report(doctor, VERDICT_FAULT,
		       "the store's file system has pages of %llu MiB; make memory-limit a "
		       "multiple of that",
		       page_bytes / MEBIBYTE);
	uint32_t lane_count = store_geometry_of(size_bytes).lane_count;
	if (doctor->map.lcores.count > lane_count)
		report(doctor, VERDICT_FAULT,
		       "a store of this size has lanes for %u polling CPUs; name fewer, or raise "
		       "memory-limit",
		       lane_count);
}

// Returns the size of the huge pages that the store has yet to take, or 0.
static uint64_t check_store(struct doctor *doctor) {
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s%s", doctor->host.root, doctor->control.cache.store_path);
	struct stat file;
	int failure = stat(path, &file) < 0 ? errno : 0;
	uint64_t page_bytes = 0;
	if (failure == ENOENT)
		page_bytes = new_store_page_bytes(doctor, path);
	else
		check_old_store(doctor, &file, failure);
	check_store_size(doctor, page_bytes);
	return page_bytes;
}

static uint64_t store_share_bytes(const struct doctor *doctor, int node) {
	const struct cache_settings *cache = &doctor->control.cache;
	if (cache->placement.kind != PLACEMENT_NODE)
		return howmany(cache->size_bytes, (uint64_t)doctor->host.node_limit);
	return cache->placement.node == (unsigned)node ? cache->size_bytes : 0;
}

// A running data plane has taken its huge pages already. The interface of its exception path has a
// carrier only while it runs.
static bool data_plane_runs(const struct doctor *doctor) {
	return host_read(&doctor->host, "/sys/class/net/" EXCEPTION_NAME_PREFIX "0/carrier")
		       .text[0] == '1';
}

// Returns how much memory DPDK will pin.
static uint64_t check_huge_pages(struct doctor *doctor, uint64_t page_bytes) {
	uint64_t pinned_bytes = 0;
	for (int node = 0; node < doctor->host.node_limit; node++) {
		uint64_t dpdk_bytes =
			port_map_huge_page_bytes(&doctor->map, &doctor->dataplane, node);
		pinned_bytes += dpdk_bytes;
		struct huge_page_need need = {
			.dpdk_bytes = data_plane_runs(doctor) ? 0 : dpdk_bytes,
			.store_bytes = page_bytes != 0 ? store_share_bytes(doctor, node) : 0,
			.store_has_gibibyte_pages = page_bytes == GIBIBYTE,
		};
		uint64_t bytes = need.dpdk_bytes + need.store_bytes;
		struct error error;
		if (host_check_huge_pages(&doctor->host, node, need, &error) < 0)
			report(doctor, VERDICT_FAULT, "%s", error.text);
		else if (bytes > 0)
			report(doctor, VERDICT_OK,
			       "node %d has the %llu MiB of huge pages that it needs", node,
			       bytes / MEBIBYTE);
	}
	return pinned_bytes;
}

static void check_memlock(struct doctor *doctor, uint64_t pinned_bytes) {
	struct rlimit limit = {0};
	getrlimit(RLIMIT_MEMLOCK, &limit);
	bool exempt = geteuid() == 0 && prctl(PR_CAPBSET_READ, CAP_IPC_LOCK) == 1;
	if (exempt || limit.rlim_cur >= pinned_bytes)
		report(doctor, VERDICT_OK, "this user may lock the %llu MiB that DPDK pins",
		       pinned_bytes / MEBIBYTE);
	else
		report(doctor, VERDICT_FAULT,
		       "DPDK pins %llu MiB, and this shell's memlock limit is %llu MiB" FIX_COMMAND
		       "sudo prlimit --pid $$ --memlock=unlimited",
		       pinned_bytes / MEBIBYTE, limit.rlim_cur / MEBIBYTE);
}

static void check_isolation(struct doctor *doctor) {
	const struct cpu_list *lcores = &doctor->map.lcores;
	cpu_set_t isolated = host_isolated_cpus(&doctor->host);
	char text[5 * CPU_LIST_LIMIT + 1] = "";
	struct buffer list = buffer_fixed(text, sizeof(text) - 1);
	bool all = true;
	for (size_t i = 0; i < lcores->count; i++) {
		all &= CPU_ISSET(lcores->cpus[i], &isolated) != 0;
		buffer_append_format(&list, "%s%u", i > 0 ? "," : "", lcores->cpus[i]);
	}
	if (all)
		report(doctor, VERDICT_OK, "the polling CPUs are isolated");
	else
		report(doctor, VERDICT_ADVICE,
		       "other work may run on the polling CPUs" FIX_KERNEL_ARGUMENTS("isolcpus=%s"),
		       text);
}

static void check_settings(struct doctor *doctor) {
	const struct control_settings *control = &doctor->control;
	if (control->udp_port == 0)
		report(doctor, VERDICT_FAULT,
		       "the control plane has no UDP socket for leases; set udp-port in [memlane]");
	if (control->cache.placement.kind == PLACEMENT_NODE &&
	    control->cache.placement.node >= (unsigned)doctor->host.node_limit)
		report(doctor, VERDICT_FAULT, "this host has no node %u; change store-node",
		       control->cache.placement.node);
	if (!doctor->map.ports[0].has_exception)
		return;
	if (doctor->dataplane.exception != EXCEPTION_TAP &&
	    host_read(&doctor->host, "/sys/class/misc/vhost-net/dev").text[0] == '\0')
		report(doctor, VERDICT_ADVICE,
		       "without vhost-net, TCP takes the slower TAP" FIX_COMMAND
		       "modprobe vhost-net");
	if (!doctor->dataplane.separate_tcp && control->cache.cold_after_s == 0)
		report(doctor, VERDICT_ADVICE,
		       "deletes are lost while the data plane is away; set cold-after in "
		       "[memlane]");
}

static int load(struct doctor *doctor, int argc, char **argv, struct error *error) {
	options_set_defaults(&table, doctor);
	int status = control_settings_load(
		&doctor->control, &(struct supervisor_options){&table, doctor}, argc, argv, error);
	if (status == 0 && doctor->control.cache.store_path == NULL)
		return error_set(error, -EINVAL, "no store is named; give --config FILE, with one");
	if (status == 0)
		status = host_load(&doctor->host, doctor->root, error);
	return status < 0 ? status
			  : port_map_resolve(&doctor->map, &doctor->dataplane,
					     &doctor->control.config, &doctor->host, error);
}

static void examine(struct doctor *doctor) {
	port_map_print(&doctor->map, stdout);
	fflush(stdout);
	port_map_warn(&doctor->map, &doctor->host);
	for (size_t i = 0; i < doctor->map.port_count; i++)
		check_port(doctor, &doctor->map.ports[i]);
	uint64_t store_page_bytes = check_store(doctor);
	uint64_t pinned_bytes = check_huge_pages(doctor, store_page_bytes);
	if (pinned_bytes > 0)
		check_memlock(doctor, pinned_bytes);
	check_isolation(doctor);
	check_settings(doctor);
}

int doctor_main(int argc, char **argv) {
	struct doctor doctor = {0};
	struct error error;
	int status = load(&doctor, argc, argv, &error);
	if (status == 0)
		examine(&doctor);
	else
		log_error("%s", error.text);
	control_settings_free(&doctor.control);
	return status < 0 ? EXIT_USAGE : doctor.fault_count > 0;
}
