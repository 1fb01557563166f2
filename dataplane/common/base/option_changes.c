// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/base/option_changes.h"

#include "common/base/log.h"

#include <string.h>

bool option_is_among(const struct option_row *row, const char *const *names) {
	while (*names != NULL && strcmp(row->name, *names) != 0)
		names++;
	return *names != NULL;
}

size_t option_field_bytes(const struct option_row *row) {
	switch (row->type) {
	case OPTION_IGNORED:
	case OPTION_REFUSED:
		return 0;
	case OPTION_FLAG:
		return sizeof(bool);
	case OPTION_LIST:
		return sizeof(struct option_list);
	default:
		return sizeof(uint64_t);
	}
}

static bool texts_differ(const char *const *left, const char *const *right, size_t count) {
	for (size_t i = 0; i < count; i++)
		if (left[i] && right[i] ? strcmp(left[i], right[i]) != 0 : left[i] != right[i])
			return true;
	return false;
}

static bool option_differs(const struct option_row *row, const void *running, const void *fresh) {
	const void *left = (const char *)running + row->offset;
	const void *right = (const char *)fresh + row->offset;
	if (row->type == OPTION_TEXT)
		return texts_differ(left, right, 1);
	if (row->type != OPTION_LIST)
		return memcmp(left, right, option_field_bytes(row)) != 0;
	const struct option_list *first = left, *second = right;
	return first->count != second->count ||
	       texts_differ(first->values, second->values, first->count);
}

void options_report_changes(const struct option_table *table, const char *const *reloadable_names,
			    const void *running, const void *fresh) {
	for (size_t i = 0; i < table->row_count; i++) {
		const struct option_row *row = &table->rows[i];
		if (!option_is_among(row, reloadable_names) && option_differs(row, running, fresh))
			log_warning("%s has changed, but takes a restart", row->name);
	}
}
