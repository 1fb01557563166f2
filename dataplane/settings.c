// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "settings.h"

#include <errno.h>
#include <getopt.h>

static const struct option_row rows[] = {
	DATAPLANE_OPTION_ROWS(offsetof(struct settings, dataplane)),
};

static const struct option_table table = {
	.command = "memlane-dataplane",
	.operands = "[-- EAL-ARGUMENT...]",
	.summary =
		"Answers UDP gets from DPDK queues, out of the store that memlane-control writes. "
		"Of that program's options it heeds --config, --check-config, --version, --store, "
		"--user, --port and --udp-*.",
	.rows = rows,
	.row_count = ARRAY_LENGTH(rows),
};

static int add_eal_arguments(struct option_list *eal, char **operands, struct error *error) {
	if (operands[0] != NULL && operands[0][0] != '-')
		return error_set(error, -EINVAL, "'%s' is not an option; see %s --help",
				 operands[0], table.command);
	for (; *operands != NULL; operands++) {
		if (eal->count == OPTION_LIST_LIMIT)
			return error_set(error, -E2BIG, "too many arguments for DPDK");
		eal->values[eal->count++] = *operands;
	}
	return 0;
}

int settings_load(struct settings *settings, int argc, char **argv, struct error *error) {
	struct control_settings *control = &settings->control;
	settings->dataplane = (struct dataplane_settings){0};
	options_set_defaults(&table, settings);
	int status = control_settings_load(control, &(struct supervisor_options){&table, settings},
					   argc, argv, error);
	if (status < 0 || control->print_version)
		return status;
	if (control->cache.store_path == NULL)
		return error_set(
			error, -EINVAL,
			"--store is missing; name the file that memlane-control was given");
	uint64_t first = control->udp_port != 0 ? control->udp_port : control->serving.tcp_port;
	uint64_t last = first + control->udp.port_count - 1;
	if (first == 0 || last > UINT16_MAX)
		return error_set(error, -EINVAL,
				 "the UDP ports must lie from 1 to 65535; check -U");
	settings->first_udp_port = (uint16_t)first;
	settings->last_udp_port = (uint16_t)last;
	return add_eal_arguments(&settings->dataplane.eal, argv + optind, error);
}

struct option_names settings_report_changes(const struct settings *started,
					    const struct settings *fresh) {
	static const char *const reloadable[] = {
		"cores",           "map", "spin", "idle-sleep", "silence-limit", "capture",
		"capture-packets", NULL};
	return options_report_changes(&table, reloadable, started, fresh);
}
