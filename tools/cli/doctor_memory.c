// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Whether there is memory for the store and for DPDK: the store's file, huge pages, and the limit
// on locked memory.

#include "cli/doctor_checks.h"
#include "common/store/store.h"

#include <errno.h>
#include <libgen.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

// `failure` is the errno of the stat() that was to fill `file`, or 0.
static void check_old_store(struct doctor *doctor, const struct stat *file, int failure) {
	const struct cache_settings *cache = &doctor->control.cache;
	if (failure != 0)
		doctor_report(doctor, VERDICT_FAULT, "cannot examine the store %s: %s; %s",
			      cache->store_path, strerror(failure),
			      failure == EACCES ? "run as root" : "change store");
	else if (!S_ISREG(file->st_mode))
		doctor_report(
			doctor, VERDICT_FAULT,
			"%s is not a regular file; have store name a file on tmpfs or hugetlbfs",
			cache->store_path);
}

// The size of the huge pages that the store takes, or 0. The service may make the store's directory
// as it starts, so this looks at the nearest directory that exists.
static uint64_t find_page_bytes(const struct doctor *doctor, char *path) {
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
		doctor_report(doctor, VERDICT_FAULT,
			      "the store's file system has pages of %llu MiB; make memory-limit a "
			      "multiple of that",
			      page_bytes / MEBIBYTE);
	uint32_t lane_count = store_geometry_of(size_bytes).lane_count;
	if (port_map_lanes_needed(&doctor->map) > lane_count)
		doctor_report(doctor, VERDICT_FAULT,
			      "a store of this size has lanes for %u polling CPUs and %u queues; "
			      "name fewer, or raise memory-limit",
			      lane_count, lane_count * LANE_QUEUE_LIMIT);
}

// The huge pages that a store has yet to take, because it is new or is to grow.
struct store_need {
	uint64_t page_bytes; // 0 if it is not on huge pages
	uint64_t missing_bytes;
};

static struct store_need check_store(struct doctor *doctor) {
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s%s", doctor->host.root, doctor->control.cache.store_path);
	struct stat file = {0};
	int failure = stat(path, &file) < 0 ? errno : 0;
	if (failure != ENOENT)
		check_old_store(doctor, &file, failure);
	struct store_need need = {0};
	if (failure == ENOENT || S_ISREG(file.st_mode))
		need.page_bytes = find_page_bytes(doctor, path);
	uint64_t size_bytes = doctor->control.cache.size_bytes;
	if (need.page_bytes != 0)
		need.missing_bytes = size_bytes - MIN(size_bytes, (uint64_t)file.st_size);
	check_store_size(doctor, need.page_bytes);
	return need;
}

static uint64_t store_share_bytes(const struct doctor *doctor, uint64_t missing_bytes, int node) {
	const struct store_placement *placement = &doctor->control.cache.placement;
	if (placement->kind != PLACEMENT_NODE)
		return howmany(missing_bytes, (uint64_t)doctor->host.node_limit);
	return placement->node == (unsigned)node ? missing_bytes : 0;
}

// A running data plane has taken its huge pages already. The interface of its exception path has a
// carrier only while it runs.
static bool data_plane_runs(const struct doctor *doctor) {
	return host_read(&doctor->host, "/sys/class/net/" EXCEPTION_NAME_PREFIX "0/carrier")
		       .text[0] == '1';
}

// Returns how much memory DPDK will pin.
static uint64_t check_huge_pages(struct doctor *doctor, struct store_need store) {
	uint64_t pinned_bytes = 0;
	for (int node = 0; node < doctor->host.node_limit; node++) {
		uint64_t dpdk_bytes =
			port_map_huge_page_bytes(&doctor->map, &doctor->dataplane, node);
		pinned_bytes += dpdk_bytes;
		struct huge_page_need need = {
			.dpdk_bytes = data_plane_runs(doctor) ? 0 : dpdk_bytes,
			.store_bytes = store_share_bytes(doctor, store.missing_bytes, node),
			.store_has_gibibyte_pages = store.page_bytes == GIBIBYTE,
		};
		uint64_t bytes = need.dpdk_bytes + need.store_bytes;
		struct error error;
		if (host_check_huge_pages(&doctor->host, node, need, &error) < 0)
			doctor_report(doctor, VERDICT_FAULT, "%s", error.text);
		else if (bytes > 0)
			doctor_report(doctor, VERDICT_OK,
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
		doctor_report(doctor, VERDICT_OK, "this user may lock the %llu MiB that DPDK pins",
			      pinned_bytes / MEBIBYTE);
	else
		doctor_report(
			doctor, VERDICT_FAULT,
			"DPDK pins %llu MiB, and this shell's memlock limit is %llu MiB" FIX_COMMAND
			"sudo prlimit --pid $$ --memlock=unlimited",
			pinned_bytes / MEBIBYTE, limit.rlim_cur / MEBIBYTE);
}

void doctor_check_memory(struct doctor *doctor) {
	uint64_t pinned_bytes = check_huge_pages(doctor, check_store(doctor));
	if (pinned_bytes > 0)
		check_memlock(doctor, pinned_bytes);
}
