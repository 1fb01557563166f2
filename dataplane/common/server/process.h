// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A server as a Unix process: its limits, its user, its threads, its pid file and its parent.

#pragma once

#include "common/config/serving_settings.h"

#include <pthread.h>
#include <sys/resource.h>
#include <sys/types.h>

struct process {
	const struct serving_settings *settings;
	bool changes_user;
	uid_t user_id;
	gid_t group_id;
	int parent_pipe; // a daemon's parent waits on it; otherwise -1
	char *pid_path; // absolute; NULL unless we wrote the file
	int signals; // a signalfd
	uint64_t connection_limit; // the settings', or as many as there are descriptors for
};

// Call it before any thread starts. With --daemon it returns in a child, while the parent waits for
// process_announce_ready() or for the child's exit status. End with process_end() in any case.
int process_begin(struct process *process, const struct serving_settings *settings,
		  struct error *error);

// Returns the limit that holds afterwards. Only a privileged process can pass the hard limit.
rlim_t process_raise_limit(int resource, rlim_t wanted);
// Raises the limit on open files for `wanted` connections, and says how many it allows.
// `other_descriptors` are those that the program needs beyond this folder's.
int process_fit_connections(const struct serving_settings *settings, uint64_t wanted,
			    uint64_t other_descriptors, uint64_t *allowed, struct error *error);

// Writes the pid file, gives the store (or -1) and any Unix socket to the user, becomes that user
// and drops every capability. No other thread may exist, since each has capabilities of its own.
int process_drop_privileges(struct process *process, int store_descriptor, const char *unix_path,
			    struct error *error);

int process_start_thread(pthread_t *id, void *(*run)(void *), void *argument, const char *name,
			 struct error *error);

// Tells a daemon's parent, and whoever listens on NOTIFY_SOCKET, that clients are being served.
void process_announce_ready(struct process *process);

void process_end(struct process *process);
