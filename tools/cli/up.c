// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane up: runs both planes on one interface. This file reads the options and writes the planes'
// command lines from them, and supervisor.c keeps the planes running.

#include "cli/commands.h"
#include "cli/sandbox.h"
#include "cli/supervisor.h"
#include "common/base/log.h"
#include "common/config/control_settings.h"
#include "common/topology/interface.h"
#include "common/topology/port_map.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

struct up {
	struct control_settings control;
	struct dataplane_settings dataplane;
	bool sandbox;

	unsigned queue_count;
	char default_cores[16];
	char temporary_store[64]; // its path
	struct network_list addresses; // those that both planes serve
};

#define FIELD(name) offsetof(struct up, name)

static const struct option_row rows[] = {
	{"sandbox", 0, OPTION_FLAG, FIELD(sandbox), NULL, NULL, 0, 0,
	 "make a network namespace and a veth pair to run on, and remove them afterwards"},
	DATAPLANE_OPTION_ROWS(FIELD(dataplane)),
};

static const struct option_table table = {
	.command = "memlane up",
	.summary = "Runs both planes in the foreground, and restarts either if it dies or stalls.",
	.rows = rows,
	.row_count = ARRAY_LENGTH(rows),
};

static const char *find_fault(const struct up *up) {
	const struct control_settings *control = &up->control;
	if (control->print_version || control->check_config)
		return "--version and --check-config are for memlane-control; run that instead";
	if (up->dataplane.pci.count + up->dataplane.vdevs.count > 0)
		return "memlane up serves an --interface; for other ports, start the planes one by "
		       "one";
	if (up->sandbox == (up->dataplane.interface != NULL))
		return "give either --interface NAME or --sandbox";
	if (!up->sandbox && up->dataplane.cores == NULL && up->dataplane.map.count == 0)
		return "--cores is missing; name a CPU for each queue, as in --cores 2-3";
	if (control->serving.daemon)
		return "memlane up stays in the foreground; leave out --daemon";
	if (control->serving.unix_path != NULL || control->serving.tcp_port == 0)
		return "memlane up takes its writes over TCP; leave out --unix-socket and -p 0";
	return NULL;
}

// The last CPU tends to take the fewest interrupts.
static const char *choose_core(struct up *up) {
	cpu_set_t allowed;
	sched_getaffinity(0, sizeof(allowed), &allowed);
	unsigned cpu = CPU_SETSIZE - 1;
	while (cpu > 0 && !CPU_ISSET(cpu, &allowed))
		cpu--;
	snprintf(up->default_cores, sizeof(up->default_cores), "%u", cpu);
	return up->default_cores;
}

static int count_queues(struct up *up, struct error *error) {
	struct host host;
	struct port_map map;
	int status = host_load(&host, NULL, error);
	if (status == 0)
		status = port_map_resolve(&map, &up->dataplane, &up->control.config, &host, error);
	if (status == 0)
		up->queue_count = map.ports[0].queue_count;
	return status;
}

// End with control_settings_free(), also after a failure.
static int load_settings(struct up *up, int argc, char **argv, struct error *error) {
	struct control_settings *control = &up->control;
	options_set_defaults(&table, up);
	int status = control_settings_load(control, &(struct supervisor_options){&table, up}, argc,
					   argv, error);
	if (status < 0)
		return status;
	const char *fault = find_fault(up);
	if (fault != NULL)
		return error_set(error, -EINVAL, "%s", fault);
	if (up->sandbox)
		up->dataplane.interface = SANDBOX_INTERFACE;
	if (up->dataplane.cores == NULL && up->dataplane.map.count == 0)
		up->dataplane.cores = choose_core(up);
	return count_queues(up, error);
}

// Checks the interface, and takes those of its addresses that --listen allows.
static int choose_addresses(struct up *up, struct error *error) {
	const char *interface = up->dataplane.interface;
	struct network_list own = {0};
	int status = interface_check(interface, up->queue_count, &own, error);
	if (status == 0)
		status = interface_check_af_xdp(error);
	if (status < 0)
		return status;
	for (size_t i = 0; i < own.count; i++)
		if (up->control.serving.listen.count == 0 ||
		    control_settings_listen_at(&up->control, &own.networks[i].address))
			up->addresses.networks[up->addresses.count++] = own.networks[i];
	if (up->addresses.count == 0)
		return error_set(error, -EADDRNOTAVAIL,
				 "--listen names no address of %s; add %s, or leave it out",
				 interface, address_format(&own.networks[0].address).text);
	return 0;
}

static void add_addresses(const struct up *up, const char *option, struct program *program) {
	for (size_t i = 0; i < up->addresses.count; i++)
		program_add_argument(program, "--%s=%s", option,
				     address_format(&up->addresses.networks[i].address).text);
}

// Only flags are passed on, and not the file's values. Each plane reads the file for itself, so
// that it can read it again at a reload.
static void add_shared_arguments(const struct up *up, struct program *program) {
	char *words[COMMAND_LINE_LIMIT];
	int count = control_settings_forward(&up->control, words);
	program->is_incomplete |= count < 0;
	for (int i = 0; i < count; i++) {
		program_add_argument(program, "%s", words[i]);
		free(words[i]);
	}
	uint64_t udp_port = up->control.udp_port;
	program_add_argument(program, "-p%" PRIu64, up->control.serving.tcp_port);
	program_add_argument(program, "-U%" PRIu64,
			     udp_port != 0 ? udp_port : up->control.serving.tcp_port);
	program_add_argument(program, "--store=%s", up->control.cache.store_path);
}

static void add_control_arguments(const struct up *up, struct program *program) {
	add_shared_arguments(up, program);
	if (up->control.serving.listen.count == 0)
		add_addresses(up, "listen", program);
	if (up->control.cache.store_path == up->temporary_store)
		program_add_argument(program, "--temporary-store");
}

static void add_dataplane_arguments(const struct up *up, struct program *program) {
	add_shared_arguments(up, program);
	const struct command_line *line = &up->control.line;
	for (const struct given_option *given = line->given; given < line->given + line->count;
	     given++)
		if (given->table == &table && given->row->offset != FIELD(sandbox))
			program_add_argument(program, "--%s%s%s", given->row->name,
					     given->row->argument != NULL ? "=" : "", given->text);
	program_add_argument(program, "--interface=%s", up->dataplane.interface);
	if (up->dataplane.cores == up->default_cores)
		program_add_argument(program, "--cores=%s", up->default_cores);
	if (up->dataplane.addresses.count == 0)
		add_addresses(up, "address", program);
}

// The store goes on a tmpfs that is mounted nowhere, and that the planes reach through a descriptor
// which they inherit. It outlives either plane, and vanishes with the last of our processes.
static int make_temporary_store(struct up *up, struct error *error) {
	int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
	int root = -1;
	if (context >= 0 && fsconfig(context, FSCONFIG_SET_STRING, "size", "100%", 0) == 0 &&
	    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		root = descriptor_move_up(
			fsmount(context, 0,
				MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC),
			F_DUPFD);
	int status = root >= 0 ? 0
			       : error_set(error, -errno,
					   "cannot make a temporary store: %m; run as root, or "
					   "give --store");
	if (context >= 0)
		close(context);
	snprintf(up->temporary_store, sizeof(up->temporary_store), "/proc/self/fd/%d/store", root);
	up->control.cache.store_path = up->temporary_store;
	return status;
}

static int supervise(const struct up *up, struct error *error) {
	struct supervisor supervisor = {.has_files = up->control.config_path != NULL ||
						     security_is_on(&up->control.serving.security),
					.stall_limit_ms = up->dataplane.stall_limit_s * 1000};
	const struct in6_addr *address = &up->addresses.networks[0].address;
	bool is_ipv4 = address_is_ipv4(address);
	snprintf(supervisor.announcement, sizeof(supervisor.announcement),
		 "memlane is up at %s%s%s:%u", is_ipv4 ? "" : "[", address_format(address).text,
		 is_ipv4 ? "" : "]", (unsigned)up->control.serving.tcp_port);
	int status = program_init(&supervisor.control, "memlane-control", error);
	if (status == 0)
		status = program_init(&supervisor.data, "memlane-dataplane", error);
	if (status == 0) {
		add_control_arguments(up, &supervisor.control);
		add_dataplane_arguments(up, &supervisor.data);
		status = supervisor_run(&supervisor, error);
	}
	program_free(&supervisor.control);
	program_free(&supervisor.data);
	return status;
}

static int run(struct up *up, struct error *error) {
	log_add_times();
	supervisor_block_signals();
	int status = up->sandbox ? sandbox_enter(up->queue_count, error) : 0;
	if (status < 0)
		return status;
	status = choose_addresses(up, error);
	if (status == 0 && up->control.cache.store_path == NULL)
		status = make_temporary_store(up, error);
	if (status == 0)
		status = supervise(up, error);
	if (up->sandbox)
		sandbox_remove();
	return status;
}

int up_main(int argc, char **argv) {
	struct up up = {0};
	struct error error;
	int status = load_settings(&up, argc, argv, &error);
	int failure_status = status < 0 ? EXIT_USAGE : EXIT_FAILURE;
	if (status == 0)
		status = run(&up, &error);
	// -ECANCELED: a plane has given the reason itself.
	if (status < 0 && status != -ECANCELED)
		log_error("%s", error.text);
	control_settings_free(&up.control);
	return status < 0 ? failure_status : EXIT_SUCCESS;
}
