// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane up: both planes on one interface, under supervision.

#include "cli/commands.h"
#include "cli/sandbox.h"
#include "cli/supervisor.h"
#include "cli/up_settings.h"
#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

struct up {
	struct up_settings settings;
	struct supervisor supervisor;
	char store_path[64];
	char announcement[128];
};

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
	snprintf(up->store_path, sizeof(up->store_path), "/proc/self/fd/%d/store", root);
	up->settings.control.cache.store_path = up->store_path;
	return status;
}

static void write_announcement(struct up *up) {
	const struct in6_addr *address = &up->settings.addresses.networks[0].address;
	bool bare = address_is_ipv4(address);
	snprintf(up->announcement, sizeof(up->announcement), "memlane is up at %s%s%s:%u",
		 bare ? "" : "[", address_format(address).text, bare ? "" : "]",
		 (unsigned)up->settings.control.tcp_port);
	up->supervisor.announcement = up->announcement;
}

static int run_planes(struct up *up, struct error *error) {
	struct supervisor *supervisor = &up->supervisor;
	int status = up_settings_resolve(&up->settings, error);
	bool is_temporary = up->settings.control.cache.store_path == NULL;
	if (status == 0 && is_temporary)
		status = make_temporary_store(up, error);
	if (status == 0)
		status =
			plane_init(&supervisor->control, "control plane", "memlane-control", error);
	if (status == 0)
		status = plane_init(&supervisor->data, "data plane", "memlane-dataplane", error);
	if (status == 0) {
		up_settings_write_control(&up->settings, &supervisor->control);
		if (is_temporary)
			plane_add_word(&supervisor->control, "--temporary-store");
		up_settings_write_data(&up->settings, &supervisor->data);
		write_announcement(up);
		supervisor->has_config = up->settings.control.config_path != NULL;
		supervisor->stall_limit_ms = up->settings.polling.stall_limit_s * 1000;
		status = supervisor_run(supervisor, error);
	}
	plane_free(&supervisor->control);
	plane_free(&supervisor->data);
	return status;
}

static int run_in_sandbox(struct up *up, struct error *error) {
	struct sandbox sandbox;
	int status = sandbox_enter(&sandbox, up->settings.queue_count, error);
	if (status < 0)
		return status;
	log_info("the sandbox is behind the interface %s, which goes when this program ends",
		 sandbox.host_interface);
	status = run_planes(up, error);
	sandbox_remove();
	return status;
}

static int run(struct up *up, struct error *error) {
	supervisor_hold_signals(&up->supervisor);
	return up->settings.sandbox ? run_in_sandbox(up, error) : run_planes(up, error);
}

int up_main(int argc, char **argv) {
	struct up up = {0};
	struct error error;
	int status = up_settings_load(&up.settings, argc, argv, &error);
	int failure_status = status < 0 ? EXIT_USAGE : EXIT_FAILURE;
	if (status == 0)
		status = run(&up, &error);
	// -ECANCELED: a plane has given the reason itself.
	if (status < 0 && status != -ECANCELED)
		log_error("%s", error.text);
	control_settings_free(&up.settings.control);
	return status < 0 ? failure_status : EXIT_SUCCESS;
}
