// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/backlog.h"

#include <stdlib.h>

void backlog_clear(struct backlog *backlog) {
	free(backlog->data);
	*backlog = (struct backlog){0};
}

void backlog_consume(struct backlog *backlog, size_t count) {
	backlog->start += count;
	if (backlog->start == backlog->end)
		backlog_clear(backlog);
}

bool backlog_resize(struct backlog *backlog, size_t capacity) {
	if (backlog->start > 0) {
		memmove(backlog->data, backlog->data + backlog->start, backlog_length(backlog));
		backlog->end -= backlog->start;
		backlog->start = 0;
	}
	char *data = realloc(backlog->data, capacity);
	if (data == NULL)
		return false;
	backlog->data = data;
	backlog->capacity = capacity;
	return true;
}

bool backlog_assign(struct backlog *backlog, struct span bytes) {
	backlog_clear(backlog);
	if (bytes.length == 0)
		return true;
	if (!backlog_resize(backlog, bytes.length))
		return false;
	memcpy(backlog->data, bytes.data, bytes.length);
	backlog->end = bytes.length;
	return true;
}
