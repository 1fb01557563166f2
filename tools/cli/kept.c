// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/kept.h"

#include "common/base/buffer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FIRST_PASSED_DESCRIPTOR (FIRST_FREE_DESCRIPTOR - KEPT_LIMIT)

int descriptor_move_up(int descriptor, int command) {
	if (descriptor < 0)
		return descriptor;
	int moved = fcntl(descriptor, command, FIRST_FREE_DESCRIPTOR);
	close(descriptor);
	return moved;
}

static void remove_named(struct kept *kept, const char *name) {
	size_t count = 0;
	for (size_t i = 0; i < kept->count; i++) {
		if (strcmp(kept->entries[i].name, name) == 0)
			close(kept->entries[i].descriptor);
		else
			kept->entries[count++] = kept->entries[i];
	}
	kept->count = count;
}

void kept_take_report(struct kept *kept, const char *report, const int *descriptors, size_t count) {
	const char *name = strstr(report, "FDNAME=");
	name = name != NULL ? name + strlen("FDNAME=") : "";
	if (strstr(report, "FDSTOREREMOVE=1") != NULL)
		remove_named(kept, name);
	for (size_t i = 0; i < count; i++) {
		if (strstr(report, "FDSTORE=1") == NULL || kept->count == KEPT_LIMIT) {
			close(descriptors[i]);
			continue;
		}
		int descriptor = descriptor_move_up(descriptors[i], F_DUPFD_CLOEXEC);
		kept->entries[kept->count].descriptor = descriptor;
		snprintf(kept->entries[kept->count].name, sizeof(kept->entries[0].name), "%s",
			 name);
		kept->count += descriptor >= 0;
	}
}

static int set_number(const char *variable, size_t number) {
	char text[24];
	snprintf(text, sizeof(text), "%zu", number);
	return setenv(variable, text, true);
}

int kept_pass_on(const struct kept *kept) {
	char storage[sizeof(kept->entries)] = "";
	struct buffer names = buffer_fixed(storage, sizeof(storage));
	for (size_t i = 0; i < kept->count; i++) {
		buffer_append_format(&names, "%s%s", i > 0 ? ":" : "", kept->entries[i].name);
		if (dup2(kept->entries[i].descriptor, FIRST_PASSED_DESCRIPTOR + (int)i) < 0)
			return -1;
	}
	return set_number("FDSTORE", KEPT_LIMIT) | set_number("LISTEN_PID", (size_t)getpid()) |
	       set_number("LISTEN_FDS", kept->count) | setenv("LISTEN_FDNAMES", storage, true);
}

void kept_close(struct kept *kept) {
	while (kept->count > 0)
		close(kept->entries[--kept->count].descriptor);
}
