// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The descriptors that a plane has asked its supervisor to keep for its next run. This is the other
// side of base/fd_store.h, as systemd provides it.

#pragma once

#include <stddef.h>

// A plane gets them from number 3 up. Whatever else it inherits must lie above those.
#define KEPT_LIMIT 192
#define FIRST_FREE_DESCRIPTOR (3 + KEPT_LIMIT)

struct kept {
	size_t count;
	struct {
		int descriptor;
		char name[32];
	} entries[KEPT_LIMIT];
};

// Moves a descriptor out of the way of the kept ones, and returns its new number or -1. `command`
// is F_DUPFD or F_DUPFD_CLOEXEC.
int descriptor_move_up(int descriptor, int command);

// Acts on a report, and keeps or closes each descriptor that came with it.
void kept_take_report(struct kept *kept, const char *report, const int *descriptors, size_t count);
// In a child that is about to run the plane: puts the descriptors and their names in place.
int kept_pass_on(const struct kept *kept);
void kept_close(struct kept *kept);
