// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/supervisor.h"

#include "common/base/buffer.h"
#include "common/base/clock.h"
#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define TICK_MS 50ULL
#define STOP_POLL_MS 5
#define FIRST_RESTART_DELAY_MS 250
#define LONGEST_RESTART_DELAY_MS 8000
#define EXIT_CANNOT_RUN 127
#define FIRST_STORED_DESCRIPTOR 3
#define FD_STORE_LIMIT 192

struct child {
	const char *name; // "control plane"
	const struct program *program;
	pid_t pid; // 0 while it is not running
	int parent_pipe; // when this closes, the kernel kills the child
	int notify_socket; // a notification raises SIGIO
	bool ready;
	bool has_been_ready; // in this run or an earlier one
	uint64_t silent_ms; // since its last sign of progress, or since it ended
	uint64_t cpu_time_ns;
	uint64_t restart_delay_ms;
	size_t stored_count;
	struct stored_descriptor {
		int descriptor;
		char name[32];
	} stored[FD_STORE_LIMIT];
};

// One message of sd_notify()'s.
struct notification {
	char text[256];
	pid_t sender;
	size_t descriptor_count;
	int descriptors[FD_STORE_LIMIT];
};

int program_init(struct program *program, const char *name, struct error *error) {
	char self[PATH_MAX] = "";
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return error_set(error, -errno, "cannot find this program's directory: %m");
	program_add_argument(program, "%s/%s", dirname(self), name);
	if (!program->is_incomplete && access(program->argv[0], X_OK) < 0)
		return error_set(error, -errno, "cannot run %s: %m; install memlane with DPDK",
				 program->argv[0]);
	return 0;
}

void program_add_argument(struct program *program, const char *format, ...) {
	char *argument;
	va_list arguments;
	va_start(arguments, format);
	if (program->argc < PROGRAM_ARGUMENT_LIMIT && vasprintf(&argument, format, arguments) >= 0)
		program->argv[program->argc++] = argument;
	else
		program->is_incomplete = true;
	va_end(arguments);
}

void program_free(struct program *program) {
	while (program->argc > 0)
		free(program->argv[--program->argc]);
}

int descriptor_move_up(int descriptor, int command) {
	if (descriptor < 0)
		return descriptor;
	int moved = fcntl(descriptor, command, FIRST_STORED_DESCRIPTOR + FD_STORE_LIMIT);
	close(descriptor);
	return moved;
}

// With `name` NULL, it removes them all.
static void remove_stored(struct child *child, const char *name) {
	size_t count = 0;
	for (size_t i = 0; i < child->stored_count; i++) {
		if (name == NULL || strcmp(child->stored[i].name, name) == 0)
			close(child->stored[i].descriptor);
		else
			child->stored[count++] = child->stored[i];
	}
	child->stored_count = count;
}

// Stores or closes each descriptor that came with the notification.
static void update_stored(struct child *child, const struct notification *notification) {
	const char *name = strstr(notification->text, "FDNAME=");
	name = name != NULL ? name + strlen("FDNAME=") : "";
	if (strstr(notification->text, "FDSTOREREMOVE=1") != NULL)
		remove_stored(child, name);
	for (size_t i = 0; i < notification->descriptor_count; i++) {
		if (strstr(notification->text, "FDSTORE=1") == NULL ||
		    child->stored_count == FD_STORE_LIMIT) {
			close(notification->descriptors[i]);
			continue;
		}
		struct stored_descriptor *stored = &child->stored[child->stored_count];
		stored->descriptor =
			descriptor_move_up(notification->descriptors[i], F_DUPFD_CLOEXEC);
		snprintf(stored->name, sizeof(stored->name), "%.31s", name);
		child->stored_count += stored->descriptor >= 0;
	}
}

static int setenv_number(const char *variable, size_t number) {
	char text[24];
	snprintf(text, sizeof(text), "%zu", number);
	return setenv(variable, text, true);
}

// Puts the stored descriptors where sd_listen_fds() finds them. It runs in the child.
static int pass_stored(const struct child *child) {
	char storage[sizeof(child->stored)] = "";
	struct buffer names = buffer_fixed(storage, sizeof(storage));
	for (size_t i = 0; i < child->stored_count; i++) {
		buffer_append_format(&names, "%s%s", i > 0 ? ":" : "", child->stored[i].name);
		if (dup2(child->stored[i].descriptor, FIRST_STORED_DESCRIPTOR + (int)i) < 0)
			return -1;
	}
	return setenv_number("FDSTORE", FD_STORE_LIMIT) |
	       setenv_number("LISTEN_PID", (size_t)getpid()) |
	       setenv_number("LISTEN_FDS", child->stored_count) |
	       setenv("LISTEN_FDNAMES", storage, true);
}

// The kernel chooses the socket's name, and the next child finds it in its environment.
static int open_notify_socket(uint64_t stall_limit_ms) {
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	socklen_t length = sizeof(address);
	int notify = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (notify < 0)
		return -1;
	if (setsockopt(notify, SOL_SOCKET, SO_PASSCRED, &(int){true}, sizeof(int)) < 0 ||
	    fcntl(notify, F_SETOWN, getpid()) < 0 ||
	    fcntl(notify, F_SETFL, O_ASYNC | O_NONBLOCK) < 0 ||
	    bind(notify, (struct sockaddr *)&address, sizeof(address.sun_family)) < 0 ||
	    getsockname(notify, (struct sockaddr *)&address, &length) < 0) {
		close(notify);
		return -1;
	}
	address.sun_path[0] = '@';
	setenv("NOTIFY_SOCKET", address.sun_path, true);
	setenv_number("WATCHDOG_USEC", stall_limit_ms * 1000);
	unsetenv("WATCHDOG_PID");
	return notify;
}

// The child must not outlive us. So it holds the reading end of a pipe, which is set to send it
// SIGKILL when our end closes. PR_SET_PDEATHSIG would be cleared when the child changes its user.
static _Noreturn void exec_child(const struct child *child, int parent_pipe) {
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	parent_pipe = descriptor_move_up(parent_pipe, F_DUPFD);
	if (pass_stored(child) == 0 && fcntl(parent_pipe, F_SETOWN, getpid()) == 0 &&
	    fcntl(parent_pipe, F_SETSIG, SIGKILL) == 0 && fcntl(parent_pipe, F_SETFL, O_ASYNC) == 0)
		execv(child->program->argv[0], child->program->argv);
	log_error("cannot run %s: %m", child->program->argv[0]);
	_exit(EXIT_CANNOT_RUN);
}

static pid_t spawn(struct child *child) {
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	pid_t pid = fork();
	if (pid == 0)
		exec_child(child, ends[0]);
	close(ends[0]);
	if (pid < 0)
		close(ends[1]);
	child->parent_pipe = ends[1];
	return pid;
}

static int start_child(struct child *child, uint64_t stall_limit_ms, struct error *error) {
	if (child->program->is_incomplete)
		return error_set(error, -E2BIG, "too many flags for the %s", child->name);
	child->silent_ms = 0;
	child->ready = false;
	child->notify_socket = open_notify_socket(stall_limit_ms);
	pid_t pid = child->notify_socket >= 0 ? spawn(child) : -1;
	if (pid > 0) {
		child->pid = pid;
		return 0;
	}
	int status = error_set(error, -errno, "cannot start the %s: %m", child->name);
	if (child->notify_socket >= 0)
		close(child->notify_socket);
	return status;
}

static bool receive_notification(int notify_socket, struct notification *notification) {
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred)) +
					     CMSG_SPACE(sizeof(notification->descriptors))];
	*notification = (struct notification){0};
	struct msghdr message = {
		.msg_iov = &(struct iovec){notification->text, sizeof(notification->text) - 1},
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control)};
	if (recvmsg(notify_socket, &message, MSG_CMSG_CLOEXEC) < 0)
		return false;
	for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header != NULL;
	     header = CMSG_NXTHDR(&message, header)) {
		size_t length = header->cmsg_len - CMSG_LEN(0);
		if (header->cmsg_type == SCM_CREDENTIALS) {
			notification->sender = ((const struct ucred *)CMSG_DATA(header))->pid;
		} else if (header->cmsg_type == SCM_RIGHTS) {
			memcpy(notification->descriptors, CMSG_DATA(header), length);
			notification->descriptor_count = length / sizeof(int);
		}
	}
	return true;
}

// True if the child has sent any.
static bool read_notifications(struct child *child) {
	bool heard = false;
	for (struct notification notification;
	     receive_notification(child->notify_socket, &notification);) {
		// Any local user can send to the socket. Another's text is ignored, which also has
		// its descriptors closed.
		bool is_own = notification.sender == child->pid;
		if (!is_own)
			notification.text[0] = '\0';
		update_stored(child, &notification);
		child->ready |= strstr(notification.text, "READY=1") != NULL;
		heard |= is_own;
	}
	child->has_been_ready |= child->ready;
	return heard;
}

// A plane sends nothing while it starts, and adopting a large store can take minutes. So until it
// is ready, using the CPU counts as progress.
static bool has_used_cpu(struct child *child) {
	clockid_t clock;
	uint64_t before_ns = child->cpu_time_ns;
	if (clock_getcpuclockid(child->pid, &clock) == 0)
		child->cpu_time_ns = clock_read_ns(clock);
	return child->cpu_time_ns != before_ns;
}

// True if the child has ended. `status` and `flags` are as in waitpid().
static bool reap_child(struct child *child, int *status, int flags) {
	if (child->pid == 0 || waitpid(child->pid, status, flags) != child->pid)
		return false;
	read_notifications(child);
	close(child->parent_pipe);
	close(child->notify_socket);
	child->pid = 0;
	child->silent_ms = 0;
	return true;
}

// Asks the child to stop, even if it is suspended, and kills it if it has not after the timeout.
static void stop_child(struct child *child, uint64_t timeout_ms) {
	if (child->pid == 0)
		return;
	kill(child->pid, SIGTERM);
	kill(child->pid, SIGCONT);
	for (uint64_t waited_ms = 0; waited_ms < timeout_ms; waited_ms += STOP_POLL_MS) {
		read_notifications(child);
		if (reap_child(child, NULL, WNOHANG))
			return;
		usleep(STOP_POLL_MS * 1000);
	}
	log_warning("the %s does not stop; killing it", child->name);
	kill(child->pid, SIGKILL);
	reap_child(child, NULL, 0);
}

// Decides when to restart a child that has ended. One that never became ready in its last run waits
// longer each time. One that has never been ready at all is not restarted.
static int handle_exit(struct child *child, int status, struct error *error) {
	char how[64];
	if (WIFSIGNALED(status))
		snprintf(how, sizeof(how), "died of signal %d (%s)", WTERMSIG(status),
			 strsignal(WTERMSIG(status)));
	else
		snprintf(how, sizeof(how), "exited with status %d", WEXITSTATUS(status));
	// A plane that exits by itself has logged why.
	if (!child->has_been_ready)
		return error_set(error, WIFSIGNALED(status) ? -ECHILD : -ECANCELED,
				 "the %s %s as it started", child->name, how);
	uint64_t longer_ms = MAX(2 * child->restart_delay_ms, FIRST_RESTART_DELAY_MS);
	child->restart_delay_ms = child->ready ? 0 : MIN(longer_ms, LONGEST_RESTART_DELAY_MS);
	log_warning("the %s %s; restarting it", child->name, how);
	return 0;
}

// Kills the child if it has stalled, and starts it if it is not running.
static int check_child(struct child *child, uint64_t stall_limit_ms, uint64_t elapsed_ms,
		       struct error *error) {
	bool advanced = child->pid != 0 &&
			(read_notifications(child) || (!child->ready && has_used_cpu(child)));
	child->silent_ms = advanced ? 0 : child->silent_ms + elapsed_ms;
	int wait_status;
	int status = reap_child(child, &wait_status, WNOHANG)
			     ? handle_exit(child, wait_status, error)
			     : 0;
	if (status < 0)
		return status;
	if (child->pid != 0 && child->silent_ms > stall_limit_ms) {
		log_warning("the %s has stalled for %.1f s; killing it", child->name,
			    (double)child->silent_ms / 1000);
		kill(child->pid, SIGKILL);
		child->silent_ms = 0;
	}
	if (child->pid != 0 || child->silent_ms < child->restart_delay_ms)
		return 0;
	status = start_child(child, stall_limit_ms, error);
	if (status == 0 || !child->has_been_ready)
		return status;
	log_warning("%s; trying again", error->text);
	child->restart_delay_ms = LONGEST_RESTART_DELAY_MS;
	return 0;
}

static sigset_t handled_signals(void) {
	static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGCHLD, SIGIO};
	sigset_t signals;
	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
		sigaddset(&signals, numbers[i]);
	return signals;
}

void supervisor_block_signals(void) {
	sigset_t signals = handled_signals();
	sigprocmask(SIG_BLOCK, &signals, NULL);
	// If our parent ignored SIGCHLD, so would we, and there would be no status to wait for.
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
}

// A plane that is still starting may not handle the signal yet, and would die of it.
static void forward_signal(const struct child *child, int number) {
	if (child->pid != 0 && child->ready)
		kill(child->pid, number);
}

// Sleeps for a tick, or until a child ends or notifies us. False once we have been told to stop.
static bool await_tick(const struct child *control, const struct child *data, bool has_files) {
	sigset_t signals = handled_signals();
	int number = sigtimedwait(&signals, NULL, &(struct timespec){.tv_nsec = TICK_MS * 1000000});
	// With no file to read again, SIGHUP means that the terminal has gone.
	if (number == SIGHUP && !has_files)
		return false;
	if (number == SIGHUP)
		forward_signal(control, number);
	if (number == SIGHUP || number == SIGUSR1)
		forward_signal(data, number);
	return number != SIGINT && number != SIGTERM;
}

int supervisor_run(const struct supervisor *supervisor, struct error *error) {
	struct child control = {.name = "control plane", .program = &supervisor->control};
	struct child data = {.name = "data plane", .program = &supervisor->data};
	uint64_t before_ms = clock_steady_ms();
	int status;
	do {
		// Time in which this process did not run, as after Ctrl-Z, is not a child's stall.
		uint64_t now_ms = clock_steady_ms();
		uint64_t elapsed_ms = MIN(now_ms - before_ms, 2 * TICK_MS);
		before_ms = now_ms;
		bool announced = data.has_been_ready;
		status = check_child(&control, supervisor->stall_limit_ms, elapsed_ms, error);
		if (status == 0 && control.has_been_ready)
			status = check_child(&data, supervisor->stall_limit_ms, elapsed_ms, error);
		if (!announced && data.has_been_ready) {
			puts(supervisor->announcement);
			fflush(stdout);
		}
	} while (status == 0 && await_tick(&control, &data, supervisor->has_files));
	// The data plane stops first, so that nothing is served which a delete could not reach.
	stop_child(&data, supervisor->stall_limit_ms);
	stop_child(&control, supervisor->stall_limit_ms);
	remove_stored(&data, NULL);
	remove_stored(&control, NULL);
	return status;
}
