// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "up/settings.h"

#include "plan/interface.h"
#include "up/sandbox.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#define FIELD(name) offsetof(struct up_settings, name)

static const struct option_row rows[] = {
	{"sandbox", 0, OPTION_FLAG, FIELD(sandbox), NULL, NULL, 0, 0,
	 "make a network namespace and a veth pair to run on, and remove them afterwards"},
	POLLING_OPTION_ROWS(FIELD(polling)),
	{"stall-limit", 0, OPTION_SECONDS, FIELD(stall_limit_s), "SECONDS", "5", 1, 3600,
	 "restart a plane that has made no progress for this long"},
};

static const struct option_row data_plane_rows[] = {
	POLLING_OPTION_ROWS(FIELD(polling)),
	UDP_OPTION_ROWS(FIELD(control.udp)),
};

static const struct option_table table = {
	.command = "memlane up",
	.summary = "Runs both planes in the foreground, and restarts either if it dies or stalls.",
	.rows = rows,
	.row_count = ARRAY_LENGTH(rows),
};

static const char *find_fault(const struct up_settings *settings) {
	const struct control_settings *control = &settings->control;
	if (control->print_version || control->check_config)
		return "--version and --check-config are for memlane-control; run that instead";
	if (settings->sandbox == (settings->polling.interface != NULL))
		return "give either --interface NAME or --sandbox";
	if (!settings->sandbox && settings->polling.cores == NULL)
		return "--cores is missing; name a CPU for each queue, as in --cores 2-3";
	if (control->daemon)
		return "memlane up stays in the foreground; leave out --daemon";
	if (control->unix_path != NULL || control->tcp_port == 0)
		return "memlane up takes its writes over TCP; leave out --unix-socket and -p 0";
	return NULL;
}

// The last CPU tends to take the fewest interrupts.
static const char *choose_core(struct up_settings *settings) {
	cpu_set_t allowed;
	sched_getaffinity(0, sizeof(allowed), &allowed);
	unsigned cpu = CPU_SETSIZE - 1;
	while (cpu > 0 && !CPU_ISSET(cpu, &allowed))
		cpu--;
	snprintf(settings->default_cores, sizeof(settings->default_cores), "%u", cpu);
	return settings->default_cores;
}

int up_settings_load(struct up_settings *settings, int argc, char **argv, struct error *error) {
	struct control_settings *control = &settings->control;
	options_set_defaults(&table, settings);
	int status = control_settings_load(control, &(struct supervisor_options){&table, settings},
					   argc, argv, error);
	if (status < 0)
		return status;
	const char *fault = find_fault(settings);
	if (fault != NULL)
		return error_set(error, -EINVAL, "%s", fault);
	if (settings->sandbox)
		settings->polling.interface = SANDBOX_INTERFACE;
	if (settings->polling.cores == NULL)
		settings->polling.cores = choose_core(settings);
	settings->udp_port = control->udp_port != 0 ? control->udp_port : control->tcp_port;
	return cpu_list_parse(&settings->cpus, settings->polling.cores, error);
}

static bool list_has_word(const struct option_list *list, const char *word) {
	for (size_t i = 0; i < list->count; i++) {
		for (const char *rest = list->values[i]; *rest != '\0';
		     rest += strspn(rest, ", ")) {
			struct span next = {rest, strcspn(rest, ", ")};
			if (span_equal(next, span_of(word)))
				return true;
			rest += next.length;
		}
	}
	return false;
}

static bool listens_at(const struct option_list *listen, const struct in6_addr *address) {
	return listen->count == 0 || list_has_word(listen, address_format(address).text) ||
	       list_has_word(listen, address_is_ipv4(address) ? "0.0.0.0" : "::") ||
	       list_has_word(listen, "*");
}

int up_settings_resolve(struct up_settings *settings, struct error *error) {
	const char *interface = settings->polling.interface;
	struct network_list own = {0};
	int status = interface_survey(interface, (unsigned)settings->cpus.count, &own, error);
	if (status < 0)
		return status;
	for (size_t i = 0; i < own.count; i++)
		if (listens_at(&settings->control.listen, &own.networks[i].address))
			settings->addresses.networks[settings->addresses.count++] = own.networks[i];
	if (settings->addresses.count == 0)
		return error_set(error, -EADDRNOTAVAIL,
				 "--listen names no address of %s; add %s, or leave it out",
				 interface, address_format(&own.networks[0].address).text);
	return 0;
}

static void write_addresses(const struct up_settings *settings, const char *option,
			    struct plane *plane) {
	for (size_t i = 0; i < settings->addresses.count; i++)
		plane_add_word(plane, "--%s=%s", option,
			       address_format(&settings->addresses.networks[i].address).text);
}

void up_settings_write_control(const struct up_settings *settings, struct plane *plane) {
	char *words[COMMAND_LINE_LIMIT];
	int count = control_settings_forward(&settings->control, words);
	plane->words_lost |= count < 0;
	for (int i = 0; i < count; i++) {
		plane_add_word(plane, "%s", words[i]);
		free(words[i]);
	}
	if (settings->control.listen.count == 0)
		write_addresses(settings, "listen", plane);
	plane_add_word(plane, "-p%" PRIu64, settings->control.tcp_port);
	plane_add_word(plane, "-U%" PRIu64, settings->udp_port);
	plane_add_word(plane, "--store=%s", settings->control.cache.store_path);
}

// Values are passed on, and not the flags as given, since they may have come from the file.
static void write_option(const struct option_row *row, const void *field, struct plane *plane) {
	if (row->type == OPTION_FLAG) {
		if (*(const bool *)field)
			plane_add_word(plane, "--%s", row->name);
	} else if (row->type == OPTION_LIST) {
		const struct option_list *list = field;
		for (size_t i = 0; i < list->count; i++)
			plane_add_word(plane, "--%s=%s", row->name, list->values[i]);
	} else if (row->type == OPTION_TEXT) {
		plane_add_word(plane, "--%s=%s", row->name, *(const char *const *)field);
	} else {
		plane_add_word(plane, "--%s=%" PRIu64, row->name, *(const uint64_t *)field);
	}
}

void up_settings_write_data(const struct up_settings *settings, struct plane *plane) {
	plane_add_word(plane, "--store=%s", settings->control.cache.store_path);
	plane_add_word(plane, "--port=%" PRIu64, settings->udp_port);
	write_addresses(settings, "address", plane);
	for (size_t i = 0; i < ARRAY_LENGTH(data_plane_rows); i++)
		write_option(&data_plane_rows[i],
			     (const char *)settings + data_plane_rows[i].offset, plane);
}
