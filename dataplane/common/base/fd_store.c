// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/base/fd_store.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#define BARRIER_TIMEOUT_US 5000000

bool fd_store_exists(void) {
	return getenv("FDSTORE") != NULL;
}

void fd_store_replace(const char *name, const int *descriptors, size_t count) {
	if (!fd_store_exists())
		return;
	char message[128];
	// Without FDPOLL=0, systemd would drop a socket whose other end has been closed.
	snprintf(message, sizeof(message), "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
	sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=%s", name);
	if (count > 0)
		sd_pid_notify_with_fds(0, false, message, descriptors, (unsigned)count);
	sd_notify_barrier(false, BARRIER_TIMEOUT_US);
}

int fd_store_find(const char *name, size_t position) {
	char **names = NULL;
	int count = sd_listen_fds_with_names(false, &names);
	int found = -1;
	for (int i = 0; i < count; i++) {
		if (strcmp(names[i], name) == 0 && position-- == 0)
			found = SD_LISTEN_FDS_START + i;
		free(names[i]);
	}
	free(names);
	return found;
}

void fd_store_forget(int descriptor) {
	int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
	if (null < 0)
		return;
	dup2(null, descriptor);
	close(null);
}

void fd_store_close_inherited(void) {
	for (int count = sd_listen_fds(true); count > 0; count--)
		close(SD_LISTEN_FDS_START + count - 1);
}
