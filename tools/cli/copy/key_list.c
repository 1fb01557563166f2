// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/copy/key_list.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define HEADER_BYTES offsetof(struct entry, key)

// Not /tmp, which may be in memory.
static const char *directory(void) {
	const char *chosen = getenv("TMPDIR");
	return chosen != NULL && chosen[0] != '\0' ? chosen : "/var/tmp";
}

static int refuse(struct error *error) {
	return error_set(error, -EIO,
			 "cannot keep the list of keys in %s: %s; set TMPDIR to another directory",
			 directory(), strerror(errno));
}

static FILE *open_nameless(void) {
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/memlane-copy-XXXXXX", directory());
	int handle = mkstemp(path);
	if (handle < 0)
		return NULL;
	unlink(path);
	return fdopen(handle, "w+");
}

int key_list_add(struct key_list *list, const struct entry *entry, struct error *error) {
	if (list->file == NULL)
		list->file = open_nameless();
	if (list->file == NULL ||
	    fwrite(entry, HEADER_BYTES + entry->key_length, 1, list->file) != 1)
		return refuse(error);
	list->count++;
	return 0;
}

int key_list_rewind(struct key_list *list, struct error *error) {
	bool failed =
		list->file != NULL && (fseeko(list->file, 0, SEEK_SET) != 0 || ferror(list->file));
	return failed ? refuse(error) : 0;
}

int key_list_next(struct key_list *list, struct entry *entry, struct error *error) {
	bool is_whole = fread(entry, HEADER_BYTES, 1, list->file) == 1 &&
			entry->key_length <= sizeof(entry->key) &&
			fread(entry->key, entry->key_length, 1, list->file) == 1;
	return is_whole ? 0 : refuse(error);
}

void key_list_free(struct key_list *list) {
	if (list->file != NULL)
		fclose(list->file);
	*list = (struct key_list){0};
}
