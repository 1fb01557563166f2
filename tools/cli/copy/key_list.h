// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Keys that are to be copied or checked, in a temporary file, so that memory does not grow with the
// cache.

#pragma once

#include "cli/copy/side.h"
#include "common/store/bounds.h"

#include <stdio.h>

struct entry {
	// The file lasts no longer than the process, so it can hold pointers.
	struct peer *source; // NULL if the target should not have the key at all
	struct peer *target;
	uint64_t cas; // as listed
	uint32_t size_bytes; // of the whole item, as listed
	uint8_t key_length;
	char key[KEY_LIMIT_BYTES];
};

// Zero it to start. Add all entries, and then read them.
struct key_list {
	FILE *file;
	uint64_t count;
};

static inline struct span entry_key(const struct entry *entry) {
	return (struct span){entry->key, entry->key_length};
}

int key_list_add(struct key_list *list, const struct entry *entry, struct error *error);
int key_list_rewind(struct key_list *list, struct error *error);
// Call it no more than `count` times.
int key_list_next(struct key_list *list, struct entry *entry, struct error *error);
// Leaves it empty and usable.
void key_list_free(struct key_list *list);
