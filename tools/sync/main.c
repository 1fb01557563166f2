// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-sync reads a database's log and applies each change to the caches of one region.

#include "sync/daemon.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>

#define EXIT_CHANGES_LOST 3

static int check_config(const struct setup *setup, struct error *error) {
	struct findings findings = findings_make();
	sync_settings_print(&setup->settings);
	fflush(stdout);
	int status = setup_check_source(setup, &findings, error);
	findings_free(&findings);
	if (status == 0)
		printf("%s is ready\n", sync_source_name(setup->settings.source));
	return status;
}

// The signals stay blocked, so that one which comes between two runs waits for the next.
static int open_signals(struct error *error) {
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	int descriptor = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return descriptor >= 0 ? descriptor : error_set(error, -errno, "cannot set up: %m");
}

// Leaves the last setup in `setup`.
static int serve(struct setup **setup, int argc, char **argv, struct error *error) {
	struct daemon_process process = {argc, argv, .signal_descriptor = open_signals(error)};
	if (process.signal_descriptor < 0)
		return -EIO;
	log_add_times();
	for (;;) {
		int status = daemon_run(&process, *setup, error);
		if (status < 0 || process.next == NULL) {
			setup_free(process.next);
			return status;
		}
		setup_free(*setup);
		*setup = process.next;
		process.next = NULL;
	}
}

int main(int argc, char **argv) {
	struct error error;
	struct setup *setup = setup_load(argc, argv, &error);
	int status = 0;
	if (setup == NULL)
		status = -EINVAL;
	else if (setup->settings.print_version)
		puts("memlane-sync " MEMLANE_VERSION);
	else if (setup->settings.check_config)
		status = check_config(setup, &error);
	else
		status = serve(&setup, argc, argv, &error);
	if (status < 0)
		log_error("%s", error.text);
	setup_free(setup);
	if (status == -EINVAL || status == -ENODATA)
		return status == -EINVAL ? EXIT_USAGE : EXIT_CHANGES_LOST;
	return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
