// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The directory in which libmemlane keeps the deletes that servers have missed. A router must find
// the same one after a restart, and no two routers may have it at once.

#pragma once

#include "common/server/process.h"
#include "router/options.h"

struct spool_directory {
	char *path; // absolute
	int lock;
};

// Chooses the directory, makes it if need be, and locks it. Call it before the process changes its
// user. `unix_path` is the absolute path of the router's Unix socket, or NULL. End with
// spool_directory_close(), also after a failure.
int spool_directory_open(struct spool_directory *spool, const struct router_settings *settings,
			 const struct process *process, const char *unix_path, struct error *error);
void spool_directory_close(struct spool_directory *spool);
