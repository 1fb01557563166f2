// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/up_settings.h"

#include "cli/sandbox.h"
#include "common/topology/interface.h"
#include "common/topology/layout.h"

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
	if (settings->polling.pci.count + settings->polling.vdevs.count > 0)
		return "memlane up serves an --interface; for other ports, start the planes one by "
		       "one";
	if (settings->sandbox == (settings->polling.interface != NULL))
		return "give either --interface NAME or --sandbox";
	if (!settings->sandbox && settings->polling.cores == NULL &&
	    settings->polling.map.count == 0)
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

static int count_queues(struct up_settings *settings, struct error *error) {
	struct host host;
	struct layout layout;
	int status = host_load(&host, NULL, error);
	if (status == 0)
		status = layout_resolve(&layout, &settings->polling, &settings->control.config,
					&host, error);
	if (status == 0)
		settings->queue_count = layout.map.ports[0].queue_count;
	return status;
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
	if (settings->polling.cores == NULL && settings->polling.map.count == 0)
		settings->polling.cores = choose_core(settings);
	settings->udp_port = control->udp_port != 0 ? control->udp_port : control->tcp_port;
	return count_queues(settings, error);
}

int up_settings_resolve(struct up_settings *settings, struct error *error) {
	const char *interface = settings->polling.interface;
	struct network_list own = {0};
	int status = interface_survey(interface, settings->queue_count, &own, error);
	if (status == 0)
		status = interface_check_rights(error);
	if (status < 0)
		return status;
	for (size_t i = 0; i < own.count; i++)
		if (settings->control.listen.count == 0 ||
		    control_settings_listen_at(&settings->control, &own.networks[i].address))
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

// Each plane reads the file for itself, so that it can read it again.
static void write_shared(const struct up_settings *settings, struct plane *plane) {
	char *words[COMMAND_LINE_LIMIT];
	int count = control_settings_forward(&settings->control, words);
	plane->words_lost |= count < 0;
	for (int i = 0; i < count; i++) {
		plane_add_word(plane, "%s", words[i]);
		free(words[i]);
	}
	plane_add_word(plane, "-p%" PRIu64, settings->control.tcp_port);
	plane_add_word(plane, "-U%" PRIu64, settings->udp_port);
	plane_add_word(plane, "--store=%s", settings->control.cache.store_path);
}

void up_settings_write_control(const struct up_settings *settings, struct plane *plane) {
	write_shared(settings, plane);
	if (settings->control.listen.count == 0)
		write_addresses(settings, "listen", plane);
}

void up_settings_write_data(const struct up_settings *settings, struct plane *plane) {
	write_shared(settings, plane);
	const struct command_line *line = &settings->control.line;
	for (const struct given_option *given = line->given; given < line->given + line->count;
	     given++)
		if (given->table == &table && given->row->offset != FIELD(sandbox))
			plane_add_word(plane, "--%s%s%s", given->row->name,
				       given->row->argument != NULL ? "=" : "", given->text);
	plane_add_word(plane, "--interface=%s", settings->polling.interface);
	if (settings->polling.cores == settings->default_cores)
		plane_add_word(plane, "--cores=%s", settings->default_cores);
	if (settings->polling.addresses.count == 0)
		write_addresses(settings, "address", plane);
}
