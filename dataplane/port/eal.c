// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "port/eal.h"

#include "common/base/buffer.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>

#define ARGUMENT_LIMIT 128
#define BASE_MEGABYTES 32
// An mbuf takes a page at most, and its mempool a little more.
#define MBUFS_PER_MEGABYTE 240

// The CPUs for the main lcore, whose threads would stall a worker if they shared its CPU.
static cpu_set_t spare_cpus(const struct cpu_list *workers) {
	cpu_set_t allowed;
	sched_getaffinity(0, sizeof(allowed), &allowed);
	cpu_set_t spare = allowed;
	for (size_t i = 0; i < workers->count; i++)
		CPU_CLR(workers->cpus[i], &spare);
	return CPU_COUNT(&spare) > 0 ? spare : allowed;
}

// As in --lcores=0@(0,1),1@2,2@3
static void write_lcore_map(struct buffer *map, const struct cpu_list *workers) {
	cpu_set_t spare = spare_cpus(workers);
	const char *separator = "--lcores=0@(";
	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &spare)) {
			buffer_append_format(map, "%s%u", separator, cpu);
			separator = ",";
		}
	}
	buffer_append(map, SPAN(")"));
	for (size_t i = 0; i < workers->count; i++)
		buffer_append_format(map, ",%u@%u", eal_worker_lcore(i), workers->cpus[i]);
}

struct arguments {
	int count;
	const char *list[ARGUMENT_LIMIT];
};

static void add_arguments(struct arguments *argv, const char *const *list, size_t count) {
	for (size_t i = 0; i < count && argv->count < ARGUMENT_LIMIT; i++)
		argv->list[argv->count++] = list[i];
}

#define ADD_ARGUMENTS(argv, ...)                             \
	add_arguments((argv), (const char *[]){__VA_ARGS__}, \
		      ARRAY_LENGTH(((const char *[]){__VA_ARGS__})))

int eal_start(const struct eal_conf *conf, struct error *error) {
	char map_text[8 * CPU_SETSIZE] = "";
	struct buffer map = buffer_fixed(map_text, sizeof(map_text) - 1);
	write_lcore_map(&map, &conf->workers);
	size_t mbuf_count = conf->mbuf_count != 0 ? conf->mbuf_count : DEFAULT_QUEUE_MBUFS;
	char memory[32];
	snprintf(memory, sizeof(memory), "-m%zu", BASE_MEGABYTES + mbuf_count / MBUFS_PER_MEGABYTE);

	struct arguments argv = {0};
	ADD_ARGUMENTS(&argv, program_invocation_short_name, map_text, "--log-level=warning");
	// --in-memory keeps DPDK from making huge page files, which a crash would leave behind.
	if (conf->pci_count > 0)
		ADD_ARGUMENTS(&argv, "--in-memory", "--no-telemetry");
	else if (conf->argument_count == 0)
		ADD_ARGUMENTS(&argv, "--no-pci", "--no-huge", "--no-shconf", "--no-telemetry",
			      memory);
	for (size_t i = 0; i < conf->pci_count; i++)
		ADD_ARGUMENTS(&argv, "--allow", conf->pci_devices[i]);
	add_arguments(&argv, (const char *const *)conf->arguments, conf->argument_count);
	if (argv.count == ARGUMENT_LIMIT)
		return error_set(error, -E2BIG, "too many arguments for DPDK");

	rte_openlog_stream(stderr);
	if (rte_eal_init(argv.count, (char **)argv.list) < 0)
		return error_set(error, -rte_errno, "DPDK did not start: %s; its log is above",
				 rte_strerror(rte_errno));
	return 0;
}
