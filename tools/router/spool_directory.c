// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "router/spool_directory.h"

#include "common/base/buffer.h"
#include "common/net/host_port.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_NAME "router.lock"

// The first address as the flags give it. A host's name stays, since its address may change.
static void append_listening_name(struct buffer *path, const struct serving_settings *serving,
				  const char *unix_path) {
	size_t start = path->length;
	const char *list = serving->listen.count > 0 ? serving->listen.values[0] : DEFAULT_LISTEN;
	list += strspn(list, ",; ");
	struct host_port name;
	if (unix_path != NULL)
		buffer_append_format(path, "unix%s", unix_path);
	else if (host_port_parse(&name, (struct span){list, strcspn(list, ",; ")},
				 (uint16_t)serving->tcp_port))
		buffer_append_format(path, "%s-%u", name.host, (unsigned)name.port);
	for (char *next = path->data + start; next < path->data + path->length; next++)
		if (!isalnum((unsigned char)*next) && strchr(".-", *next) == NULL)
			*next = '_';
}

// NULL unless the variable holds an absolute path.
static const char *path_in_environment(const char *name) {
	const char *value = getenv(name);
	return value != NULL && value[0] == '/' ? value : NULL;
}

// With --user the environment is root's, and says nothing of that user.
static int append_state_home(struct buffer *path, const struct process *process,
			     struct error *error) {
	const char *state = process->changes_user ? NULL : path_in_environment("XDG_STATE_HOME");
	const char *home = process->changes_user ? NULL : path_in_environment("HOME");
	const struct passwd *user = getpwuid(process->changes_user ? process->user_id : geteuid());
	if (state != NULL)
		buffer_append(path, span_of(state));
	else if (home != NULL || user != NULL)
		buffer_append_format(path, "%s/.local/state", home != NULL ? home : user->pw_dir);
	else
		return error_set(error, -ENOENT,
				 "this user has no home for the spool; give --spool DIRECTORY");
	return 0;
}

// Only the last part is checked: the making of that fails too if an earlier one is missing.
static int make_directory(char *path, mode_t parents_mode, bool *is_new, struct error *error) {
	for (char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
		if (slash[strspn(slash, "/")] == '\0')
			break;
		*slash = '\0';
		mkdir(path, parents_mode);
		*slash = '/';
	}
	*is_new = mkdir(path, S_IRWXU) == 0;
	if (*is_new || errno == EEXIST)
		return 0;
	return error_set(error, -errno,
			 "cannot make the spool directory %s: %m; give --spool one that the "
			 "router may write",
			 path);
}

// The operator has named this one, so root may make it for --user.
static int make_named(char *path, const struct process *process, struct error *error) {
	bool is_new;
	int status = make_directory(path, 0755, &is_new, error);
	if (is_new && process->changes_user &&
	    lchown(path, process->user_id, process->group_id) < 0)
		return error_set(error, -errno, "cannot give %s to %s: %m; start as that user",
				 path, process->settings->user);
	return status;
}

// This one is made with the rights of --user, who could otherwise lead root anywhere with a
// symbolic link in the home directory.
static int make_in_home(char *path, const struct process *process, struct error *error) {
	bool is_new;
	setfsgid(process->changes_user ? process->group_id : getegid());
	setfsuid(process->changes_user ? process->user_id : geteuid());
	int status = make_directory(path, S_IRWXU, &is_new, error);
	setfsuid(geteuid());
	setfsgid(getegid());
	return status;
}

// The kernel frees the lock of a router that was killed.
static int lock(struct spool_directory *spool, struct error *error) {
	char path[PATH_MAX + sizeof(LOCK_NAME)];
	snprintf(path, sizeof(path), "%s/" LOCK_NAME, spool->path);
	spool->lock = open(path, O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
	if (spool->lock >= 0 && flock(spool->lock, LOCK_EX | LOCK_NB) == 0)
		return 0;
	if (errno == EWOULDBLOCK)
		return error_set(
			error, -EBUSY,
			"another router has the spool directory %s; give each its own --spool",
			spool->path);
	return error_set(error, -errno,
			 "cannot use the spool directory %s: %m; give --spool one that the router "
			 "may write",
			 spool->path);
}

int spool_directory_open(struct spool_directory *spool, const struct router_settings *settings,
			 const struct process *process, const char *unix_path,
			 struct error *error) {
	*spool = (struct spool_directory){.lock = -1};
	char text[PATH_MAX] = "";
	struct buffer path = buffer_fixed(text, sizeof(text) - 1);
	const char *state = path_in_environment("STATE_DIRECTORY");
	bool is_named = settings->spool_path != NULL || state != NULL;
	if (settings->spool_path != NULL) {
		buffer_append(&path, span_of(settings->spool_path));
	} else if (state != NULL) {
		// systemd puts colons between a unit's directories.
		buffer_append(&path, (struct span){state, strcspn(state, ":")});
	} else {
		if (append_state_home(&path, process, error) < 0)
			return -ENOENT;
		buffer_append(&path, SPAN("/memlane-router/"));
		append_listening_name(&path, &settings->serving, unix_path);
	}
	if (path.overflowed)
		return error_set(error, -ENAMETOOLONG,
				 "the spool's path is too long; give --spool another");
	int status =
		is_named ? make_named(text, process, error) : make_in_home(text, process, error);
	if (status == 0 && (spool->path = realpath(text, NULL)) == NULL)
		return error_set(error, -errno, "cannot find the spool directory %s: %m", text);
	return status < 0 ? status : lock(spool, error);
}

void spool_directory_close(struct spool_directory *spool) {
	if (spool->lock >= 0)
		close(spool->lock);
	free(spool->path);
}
