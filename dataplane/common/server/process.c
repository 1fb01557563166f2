// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/server/process.h"

#include "common/base/log.h"
#include "common/net/metrics_endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <malloc.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

// The descriptors needed besides the connections': the standard streams, the store and a few
// listeners; each worker's epoll and the two ends of its pipe; and the HTTP server's.
#define SPARE_DESCRIPTORS 24
#define WORKER_DESCRIPTORS 3
#define METRICS_DESCRIPTORS (METRICS_CONNECTION_LIMIT + 8)
#define HEAP_BLOCK_LIMIT_BYTES (4 << 20)

static int find_user(struct process *process, struct error *error) {
	const char *name = process->settings->user;
	if (name == NULL)
		return 0;
	const struct passwd *user = getpwnam(name);
	if (geteuid() != 0) {
		if (user == NULL || user->pw_uid != geteuid())
			log_warning("--user has no effect: only root can become another user");
		return 0;
	}
	if (user == NULL)
		return error_set(error, -ENOENT,
				 "there is no user '%s'; create it, or give --user another", name);
	process->changes_user = user->pw_uid != 0;
	process->user_id = user->pw_uid;
	process->group_id = user->pw_gid;
	return 0;
}

rlim_t process_raise_limit(int resource, rlim_t wanted) {
	struct rlimit limit;
	getrlimit(resource, &limit);
	if (limit.rlim_cur >= wanted ||
	    setrlimit(resource, &(struct rlimit){wanted, MAX(wanted, limit.rlim_max)}) == 0)
		return wanted;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(resource, &limit);
	return limit.rlim_max;
}

int process_fit_connections(const struct serving_settings *settings, uint64_t wanted,
			    uint64_t other_descriptors, uint64_t *allowed, struct error *error) {
	uint64_t spare = SPARE_DESCRIPTORS + other_descriptors +
			 WORKER_DESCRIPTORS * settings->threads + 2 * settings->listen.count +
			 (settings->metrics ? METRICS_DESCRIPTORS : 0);
	uint64_t descriptors = process_raise_limit(RLIMIT_NOFILE, wanted + spare);
	if (descriptors <= spare)
		return error_set(error, -EMFILE,
				 "%" PRIu64
				 " open files are too few; raise ulimit -n, or lower --threads",
				 descriptors);
	// After a restart, the clients in the listen queue are accepted beside the resumed ones.
	process_raise_limit(RLIMIT_NOFILE,
			    descriptors + settings->backlog * MAX(settings->listen.count, 1));
	*allowed = descriptors - spare;
	if (*allowed < wanted)
		log_warning("the limit on open files leaves room for %" PRIu64
			    " connections, not %" PRIu64 "; raise ulimit -n",
			    *allowed, wanted);
	return 0;
}

static int raise_limits(struct process *process, struct error *error) {
	const struct serving_settings *settings = process->settings;
	if (settings->core_dumps)
		process_raise_limit(RLIMIT_CORE, RLIM_INFINITY);
	return process_fit_connections(settings, settings->connection_limit, 0,
				       &process->connection_limit, error);
}

// With glibc's arena for each thread, each could keep a whole --buffer-limit of freed buffers, so
// all threads share one. The thresholds keep a buffer for a value of a megabyte in the heap, since
// a mapping of its own would cost page faults for every such request.
static void tune_heap(void) {
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, HEAP_BLOCK_LIMIT_BYTES);
	mallopt(M_TRIM_THRESHOLD, 2 * HEAP_BLOCK_LIMIT_BYTES);
}

static _Noreturn void await_child(pid_t child, int ready_pipe) {
	char ready;
	int status = 0;
	if (read(ready_pipe, &ready, 1) != 1)
		waitpid(child, &status, 0);
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

static int fork_daemon(struct process *process, struct error *error) {
	int ends[2];
	pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
	if (child < 0)
		return error_set(error, -errno, "cannot go into the background: %m");
	close(ends[child > 0 ? 1 : 0]);
	if (child > 0)
		await_child(child, ends[0]);
	process->parent_pipe = ends[1];
	// A daemon does not use the supervisor's descriptor store. The descriptors would be passed
	// to the next run's parent process, and not to the child that serves.
	unsetenv("FDSTORE");
	setsid();
	return 0;
}

// A signal that comes during start-up waits, and then stops the server cleanly.
static int catch_signals(struct process *process, struct error *error) {
	static const int numbers[] = {SIGINT, SIGTERM, SIGUSR1, SIGHUP};
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
		sigaddset(&set, numbers[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGPIPE, SIG_IGN);
	process->signals = signalfd(-1, &set, SFD_CLOEXEC);
	return process->signals < 0 ? error_set(error, -errno, "cannot catch signals: %m") : 0;
}

// Were a standard stream closed, the store could take its number and a log line would land in it.
static void fill_standard_streams(void) {
	int null;
	do
		null = open("/dev/null", O_RDWR);
	while (null >= 0 && null <= STDERR_FILENO);
	if (null >= 0)
		close(null);
}

int process_begin(struct process *process, const struct serving_settings *settings,
		  struct error *error) {
	log_add_times();
	*process = (struct process){.settings = settings, .parent_pipe = -1, .signals = -1};
	fill_standard_streams();
	tune_heap();
	int status = find_user(process, error);
	if (status == 0)
		status = raise_limits(process, error);
	if (status == 0 && settings->daemon)
		status = fork_daemon(process, error);
	return status < 0 ? status : catch_signals(process, error);
}

// The directory often belongs to --user. Without O_NOFOLLOW, that user could plant a symbolic link
// and have root overwrite any file.
static int write_pid_file(struct process *process, struct error *error) {
	const char *path = process->settings->pid_path;
	int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
	int failure = descriptor < 0 || dprintf(descriptor, "%d\n", getpid()) < 0 ? errno : 0;
	if (descriptor >= 0)
		close(descriptor);
	if (failure != 0)
		return error_set(error, -failure, "cannot write %s: %s; choose another --pidfile",
				 path, strerror(failure));
	process->pid_path = realpath(path, NULL);
	return 0;
}

static int become_user(const struct process *process, int store_descriptor, const char *unix_path,
		       struct error *error) {
	const char *name = process->settings->user;
	uid_t user = process->user_id;
	gid_t group = process->group_id;
	if ((store_descriptor >= 0 && fchown(store_descriptor, user, group) < 0) ||
	    (unix_path != NULL && lchown(unix_path, user, group) < 0))
		return error_set(error, -errno,
				 "cannot give our files to %s: %m; start as that user", name);
	if (initgroups(name, group) < 0 || setgid(group) < 0 || setuid(user) < 0)
		return error_set(error, -errno, "cannot become %s: %m; start as that user", name);
	return 0;
}

static int drop_capabilities(struct error *error) {
	cap_t none = cap_init();
	int failure =
		cap_set_proc(none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? errno : 0;
	cap_free(none);
	return failure != 0 ? error_set(error, -failure, "cannot drop capabilities: %s",
					strerror(failure))
			    : 0;
}

int process_drop_privileges(struct process *process, int store_descriptor, const char *unix_path,
			    struct error *error) {
	int status = process->settings->pid_path != NULL ? write_pid_file(process, error) : 0;
	if (status == 0 && process->changes_user)
		status = become_user(process, store_descriptor, unix_path, error);
	// The kernel turns core dumps off when the user changes.
	if (status == 0 && process->settings->core_dumps)
		prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
	return status < 0 ? status : drop_capabilities(error);
}

// As memcached does, a verbose daemon keeps its output, and one that may dump core stays in its
// working directory.
static void leave_terminal(const struct serving_settings *settings) {
	if (!settings->core_dumps && chdir("/") < 0)
		log_warning("cannot leave the working directory: %m");
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (null < 0)
		return;
	int last_stream = settings->verbosity > 0 ? STDIN_FILENO : STDERR_FILENO;
	for (int stream = STDIN_FILENO; stream <= last_stream; stream++)
		dup2(null, stream);
	close(null);
}

int process_start_thread(pthread_t *id, void *(*run)(void *), void *argument, const char *name,
			 struct error *error) {
	int failure = pthread_create(id, NULL, run, argument);
	if (failure != 0)
		return error_set(error, -failure, "cannot start a thread: %s; lower --threads",
				 strerror(failure));
	pthread_setname_np(*id, name);
	return 0;
}

void process_announce_ready(struct process *process) {
	sd_notifyf(false, "READY=1\nMAINPID=%d", getpid());
	if (process->parent_pipe < 0)
		return;
	leave_terminal(process->settings);
	if (write(process->parent_pipe, "", 1) < 0)
		log_warning("the process that started this daemon has gone");
	close(process->parent_pipe);
	process->parent_pipe = -1;
}

void process_end(struct process *process) {
	if (process->pid_path != NULL)
		unlink(process->pid_path);
	free(process->pid_path);
	if (process->signals >= 0)
		close(process->signals);
}
