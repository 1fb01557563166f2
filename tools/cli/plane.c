// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/plane.h"

#include "common/base/clock.h"
#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define STOP_POLL_MS 5
#define EXIT_CANNOT_RUN 127

int plane_init(struct plane *plane, const char *name, const char *program, struct error *error) {
	*plane = (struct plane){.name = name};
	char self[PATH_MAX] = "";
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return error_set(error, -errno, "cannot find this program's directory: %m");
	plane_add_word(plane, "%s/%s", dirname(self), program);
	if (!plane->words_lost && access(plane->words[0], X_OK) < 0)
		return error_set(error, -errno, "cannot run %s: %m; install memlane with DPDK",
				 plane->words[0]);
	return 0;
}

void plane_add_word(struct plane *plane, const char *format, ...) {
	char *word;
	va_list arguments;
	va_start(arguments, format);
	if (plane->word_count < PLANE_WORD_LIMIT && vasprintf(&word, format, arguments) >= 0)
		plane->words[plane->word_count++] = word;
	else
		plane->words_lost = true;
	va_end(arguments);
}

void plane_free(struct plane *plane) {
	while (plane->word_count > 0)
		free(plane->words[--plane->word_count]);
	kept_close(&plane->kept);
}

// A socket under a name of the kernel's choosing, which the child finds in its environment.
static int open_reports(uint64_t stall_limit_ms) {
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	socklen_t length = sizeof(address);
	int reports = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (reports < 0)
		return -1;
	if (setsockopt(reports, SOL_SOCKET, SO_PASSCRED, &(int){true}, sizeof(int)) < 0 ||
	    fcntl(reports, F_SETOWN, getpid()) < 0 ||
	    fcntl(reports, F_SETFL, O_ASYNC | O_NONBLOCK) < 0 ||
	    bind(reports, (struct sockaddr *)&address, sizeof(address.sun_family)) < 0 ||
	    getsockname(reports, (struct sockaddr *)&address, &length) < 0) {
		close(reports);
		return -1;
	}
	char interval_us[24];
	snprintf(interval_us, sizeof(interval_us), "%" PRIu64, stall_limit_ms * 1000);
	address.sun_path[0] = '@';
	setenv("NOTIFY_SOCKET", address.sun_path, true);
	setenv("WATCHDOG_USEC", interval_us, true);
	unsetenv("WATCHDOG_PID");
	return reports;
}

// The pipe signals its reader when the writer has gone. Unlike PR_SET_PDEATHSIG, that still holds
// after the plane has changed its user.
static _Noreturn void become(const struct plane *plane, int lifeline) {
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	lifeline = descriptor_move_up(lifeline, F_DUPFD);
	if (kept_pass_on(&plane->kept) == 0 && fcntl(lifeline, F_SETOWN, getpid()) == 0 &&
	    fcntl(lifeline, F_SETSIG, SIGKILL) == 0 && fcntl(lifeline, F_SETFL, O_ASYNC) == 0)
		execv(plane->words[0], plane->words);
	log_error("cannot run %s: %m", plane->words[0]);
	_exit(EXIT_CANNOT_RUN);
}

static pid_t spawn(struct plane *plane) {
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	pid_t pid = fork();
	if (pid == 0)
		become(plane, ends[0]);
	close(ends[0]);
	if (pid < 0)
		close(ends[1]);
	plane->lifeline = ends[1];
	return pid;
}

int plane_start(struct plane *plane, uint64_t stall_limit_ms, struct error *error) {
	if (plane->words_lost)
		return error_set(error, -E2BIG, "too many flags for the %s", plane->name);
	plane->quiet_ms = 0;
	plane->ready = false;
	plane->reports = open_reports(stall_limit_ms);
	pid_t pid = plane->reports >= 0 ? spawn(plane) : -1;
	if (pid > 0) {
		plane->pid = pid;
		return 0;
	}
	int status = error_set(error, -errno, "cannot start the %s: %m", plane->name);
	if (plane->reports >= 0)
		close(plane->reports);
	return status;
}

struct report {
	char text[256];
	pid_t sender;
	size_t descriptor_count;
	int descriptors[KEPT_LIMIT];
};

static bool receive_report(int reports, struct report *report) {
	alignas(struct cmsghdr) char
		control[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(report->descriptors))];
	*report = (struct report){0};
	struct msghdr message = {.msg_iov = &(struct iovec){report->text, sizeof(report->text) - 1},
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control)};
	if (recvmsg(reports, &message, MSG_CMSG_CLOEXEC) < 0)
		return false;
	for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header != NULL;
	     header = CMSG_NXTHDR(&message, header)) {
		size_t length = header->cmsg_len - CMSG_LEN(0);
		if (header->cmsg_type == SCM_CREDENTIALS) {
			report->sender = ((const struct ucred *)CMSG_DATA(header))->pid;
		} else if (header->cmsg_type == SCM_RIGHTS) {
			memcpy(report->descriptors, CMSG_DATA(header), length);
			report->descriptor_count = length / sizeof(int);
		}
	}
	return true;
}

static bool take_reports(struct plane *plane) {
	bool heard = false;
	for (struct report report; receive_report(plane->reports, &report);) {
		// Any local user can send to the socket.
		bool is_own = report.sender == plane->pid;
		const char *text = is_own ? report.text : "";
		kept_take_report(&plane->kept, text, report.descriptors, report.descriptor_count);
		plane->ready |= strstr(text, "READY=1") != NULL;
		heard |= is_own;
	}
	plane->has_been_ready |= plane->ready;
	return heard;
}

// A plane reports nothing while it starts, and adopting a large store can take minutes.
static bool has_used_cpu(struct plane *plane) {
	clockid_t clock;
	uint64_t before_ns = plane->cpu_time_ns;
	if (clock_getcpuclockid(plane->pid, &clock) == 0)
		plane->cpu_time_ns = clock_read_ns(clock);
	return plane->cpu_time_ns != before_ns;
}

void plane_listen(struct plane *plane, uint64_t elapsed_ms) {
	bool alive =
		plane->pid != 0 && (take_reports(plane) || (!plane->ready && has_used_cpu(plane)));
	plane->quiet_ms = alive ? 0 : plane->quiet_ms + elapsed_ms;
}

static bool collect(struct plane *plane, int *status, int flags) {
	if (plane->pid == 0 || waitpid(plane->pid, status, flags) != plane->pid)
		return false;
	take_reports(plane);
	close(plane->lifeline);
	close(plane->reports);
	plane->pid = 0;
	plane->quiet_ms = 0;
	return true;
}

bool plane_reap(struct plane *plane, int *status) {
	return collect(plane, status, WNOHANG);
}

void plane_stop(struct plane *plane, uint64_t patience_ms) {
	if (plane->pid == 0)
		return;
	kill(plane->pid, SIGTERM);
	kill(plane->pid, SIGCONT);
	for (uint64_t waited_ms = 0; waited_ms < patience_ms; waited_ms += STOP_POLL_MS) {
		take_reports(plane);
		if (plane_reap(plane, NULL))
			return;
		usleep(STOP_POLL_MS * 1000);
	}
	log_warning("the %s does not stop; killing it", plane->name);
	kill(plane->pid, SIGKILL);
	collect(plane, NULL, 0);
}
