// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/supervisor.h"

#include "common/base/clock.h"
#include "common/base/log.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#define TICK_MS 50ULL
#define FIRST_RESTART_DELAY_MS 250
#define LONGEST_RESTART_DELAY_MS 8000

void supervisor_hold_signals(struct supervisor *supervisor) {
	sigemptyset(&supervisor->signals);
	sigaddset(&supervisor->signals, SIGINT);
	sigaddset(&supervisor->signals, SIGTERM);
	sigaddset(&supervisor->signals, SIGHUP);
	sigaddset(&supervisor->signals, SIGUSR1);
	sigaddset(&supervisor->signals, SIGCHLD);
	sigaddset(&supervisor->signals, SIGIO);
	sigprocmask(SIG_BLOCK, &supervisor->signals, NULL);
	// An ignored SIGCHLD is inherited, and would leave no status to wait for.
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
}

static int handle_end(struct plane *plane, int status, struct error *error) {
	char how[64];
	if (WIFSIGNALED(status))
		snprintf(how, sizeof(how), "died of signal %d (%s)", WTERMSIG(status),
			 strsignal(WTERMSIG(status)));
	else
		snprintf(how, sizeof(how), "exited with status %d", WEXITSTATUS(status));
	// One that exits by itself has said why.
	if (!plane->has_been_ready)
		return error_set(error, WIFSIGNALED(status) ? -ECHILD : -ECANCELED,
				 "the %s %s as it started", plane->name, how);
	uint64_t longer_ms = MAX(2 * plane->restart_delay_ms, FIRST_RESTART_DELAY_MS);
	plane->restart_delay_ms = plane->ready ? 0 : MIN(longer_ms, LONGEST_RESTART_DELAY_MS);
	log_warning("the %s %s; restarting it", plane->name, how);
	return 0;
}

static int tend(const struct supervisor *supervisor, struct plane *plane, uint64_t elapsed_ms,
		struct error *error) {
	plane_listen(plane, elapsed_ms);
	int wait_status;
	int status = plane_reap(plane, &wait_status) ? handle_end(plane, wait_status, error) : 0;
	if (status < 0)
		return status;
	if (plane->pid != 0 && plane->quiet_ms > supervisor->stall_limit_ms) {
		log_warning("the %s has stalled for %.1f s; killing it", plane->name,
			    (double)plane->quiet_ms / 1000);
		kill(plane->pid, SIGKILL);
		plane->quiet_ms = 0;
	}
	if (plane->pid != 0 || plane->quiet_ms < plane->restart_delay_ms)
		return 0;
	status = plane_start(plane, supervisor->stall_limit_ms, error);
	if (status == 0 || !plane->has_been_ready)
		return status;
	log_warning("%s; trying again", error->text);
	plane->restart_delay_ms = LONGEST_RESTART_DELAY_MS;
	return 0;
}

static int turn(struct supervisor *supervisor, uint64_t elapsed_ms, struct error *error) {
	bool announced = supervisor->data.has_been_ready;
	int status = tend(supervisor, &supervisor->control, elapsed_ms, error);
	if (status == 0 && supervisor->control.has_been_ready)
		status = tend(supervisor, &supervisor->data, elapsed_ms, error);
	if (!announced && supervisor->data.has_been_ready) {
		puts(supervisor->announcement);
		fflush(stdout);
	}
	return status;
}

// A plane that is still starting may not be ready for the signal, and has yet to serve anything.
static void pass_on(const struct plane *plane, int number) {
	if (plane->pid != 0 && plane->ready)
		kill(plane->pid, number);
}

static bool await_stop(const struct supervisor *supervisor) {
	struct timespec tick = {.tv_nsec = TICK_MS * 1000000};
	int number = sigtimedwait(&supervisor->signals, NULL, &tick);
	// With no file to read again, it means that the terminal has gone.
	if (number == SIGHUP && !supervisor->has_config)
		return true;
	if (number == SIGHUP)
		pass_on(&supervisor->control, number);
	if (number == SIGHUP || number == SIGUSR1)
		pass_on(&supervisor->data, number);
	return number == SIGINT || number == SIGTERM;
}

int supervisor_run(struct supervisor *supervisor, struct error *error) {
	int status;
	uint64_t before_ms = clock_steady_ms();
	do {
		// Time in which this process did not run, as after Ctrl-Z, is not held against a
		// plane.
		uint64_t now_ms = clock_steady_ms();
		status = turn(supervisor, MIN(now_ms - before_ms, 2 * TICK_MS), error);
		before_ms = now_ms;
	} while (status == 0 && !await_stop(supervisor));
	// The data plane goes first, so that nothing is served which a delete could not reach.
	plane_stop(&supervisor->data, supervisor->stall_limit_ms);
	plane_stop(&supervisor->control, supervisor->stall_limit_ms);
	return status;
}
