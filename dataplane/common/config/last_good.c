// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/config/last_good.h"

#include "common/base/fd_store.h"
#include "common/base/log.h"
#include "common/config/protection.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

// In the order of trying. A reload tests only the keys that can be reloaded, so its copy may fail
// too.
enum copy_kind {
	COPY_RELOADED,
	COPY_STARTED,
	COPY_KINDS,
};

static const struct {
	const char *name;
	const char *request_name; // of an empty file, which asks the next start to read this copy
	const char *event;
} kinds[COPY_KINDS] = {
	[COPY_RELOADED] = {"reloaded-config", "use-reloaded-config", "reload"},
	[COPY_STARTED] = {"started-config", "use-started-config", "start"},
};

// -1 if this start reads the file itself.
static int kind_in_use(void) {
	for (int kind = 0; kind < COPY_KINDS; kind++)
		if (fd_store_find(kinds[kind].request_name, 0) >= 0)
			return kind;
	return -1;
}

int last_good_in_use(void) {
	int kind = kind_in_use();
	return kind >= 0 ? fd_store_find(kinds[kind].name, 0) : -1;
}

int last_good_copy(const char *path) {
	if (path == NULL || !fd_store_exists())
		return -1;
	int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (file < 0)
		return -1;
	int copy = memfd_create("memlane.conf", MFD_CLOEXEC);
	if (copy >= 0 && sendfile(copy, file, NULL, INT_MAX) < 0) {
		close(copy);
		copy = -1;
	}
	close(file);
	return copy;
}

static void keep(const char *name, int descriptor) {
	if (descriptor < 0)
		return;
	fd_store_replace(name, &descriptor, 1);
	close(descriptor);
}

void last_good_started(int copy) {
	int kind = kind_in_use();
	if (kind >= 0) {
		log_warning("serving with the file as it was at the last good %s; correct it, and "
			    "then reload or restart",
			    kinds[kind].event);
		fd_store_replace(kinds[kind].request_name, NULL, 0);
	} else if (copy >= 0) {
		fd_store_replace(kinds[COPY_STARTED].name, &copy, 1);
		fd_store_replace(kinds[COPY_RELOADED].name, NULL, 0);
	}
	if (copy >= 0)
		close(copy);
	fd_store_close_inherited();
}

void last_good_reloaded(const char *path) {
	keep(kinds[COPY_RELOADED].name, last_good_copy(path));
}

static bool have_same_bytes(int left, int right) {
	char blocks[2][BUFSIZ];
	for (off_t offset = 0;; offset += BUFSIZ) {
		ssize_t length = pread(left, blocks[0], BUFSIZ, offset);
		if (length < 0 || pread(right, blocks[1], BUFSIZ, offset) != length ||
		    memcmp(blocks[0], blocks[1], (size_t)length) != 0)
			return false;
		if (length < BUFSIZ)
			return true;
	}
}

// A server that has just been given passwords must not come back without them.
static bool may_stand_in(enum copy_kind kind, int present) {
	int copy = fd_store_find(kinds[kind].name, 0);
	if (copy < 0 || have_same_bytes(copy, present))
		return false;
	if (protection_is_same(copy, present))
		return true;
	log_error("not going back to the file of the last good %s, which may differ in TLS, "
		  "passwords or udp-allow; correct the file",
		  kinds[kind].event);
	return false;
}

bool last_good_try_next(const char *path) {
	int kind = kind_in_use();
	if (kind >= 0)
		fd_store_replace(kinds[kind].request_name, NULL, 0);
	int present = last_good_copy(path);
	for (kind++; kind < COPY_KINDS; kind++)
		if (may_stand_in((enum copy_kind)kind, present))
			break;
	if (present >= 0)
		close(present);
	if (kind == COPY_KINDS)
		return false;
	log_info("the next start will try the file as it was before");
	keep(kinds[kind].request_name, memfd_create(kinds[kind].request_name, MFD_CLOEXEC));
	return true;
}
