// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/detail.h"

#include <inttypes.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

void detail_init(struct detail *detail) {
	detail->delimiter = ':';
	pthread_mutex_init(&detail->lock, NULL);
}

static struct span prefix_of(const struct detail_row *row) {
	return (struct span){row->prefix, row->prefix_bytes};
}

// Half the slots always stay empty, so the search ends.
static struct detail_row *find_or_add_row(struct detail *detail, struct span prefix) {
	size_t slot = XXH3_64bits(prefix.data, prefix.length) % ARRAY_LENGTH(detail->slots);
	for (; detail->slots[slot] != 0; slot = (slot + 1) % ARRAY_LENGTH(detail->slots)) {
		struct detail_row *row = &detail->rows[detail->slots[slot] - 1];
		if (span_equal(prefix_of(row), prefix))
			return row;
	}
	if (detail->row_count == DETAIL_PREFIX_LIMIT)
		return &detail->other;
	struct detail_row *row = &detail->rows[detail->row_count++];
	detail->slots[slot] = (uint16_t)detail->row_count;
	*row = (struct detail_row){.prefix_bytes = (uint8_t)prefix.length};
	memcpy(row->prefix, prefix.data, prefix.length);
	return row;
}

void detail_add(struct detail *detail, const struct key_sample *request) {
	if (!detail_is_on(detail))
		return;
	const char *end = memchr(request->key, detail->delimiter, request->key_bytes);
	if (end == NULL)
		return;
	pthread_mutex_lock(&detail->lock);
	struct detail_row *row =
		find_or_add_row(detail, (struct span){request->key, (size_t)(end - request->key)});
	if (request->outcome == KEY_SET)
		row->sets += request->weight;
	else if (request->outcome == KEY_DELETE)
		row->deletes += request->weight;
	else
		row->gets += request->weight;
	if (request->outcome == KEY_HIT)
		row->hits += request->weight;
	pthread_mutex_unlock(&detail->lock);
}

void detail_reset(struct detail *detail) {
	pthread_mutex_lock(&detail->lock);
	detail->row_count = 0;
	detail->other = (struct detail_row){0};
	memset(detail->slots, 0, sizeof(detail->slots));
	pthread_mutex_unlock(&detail->lock);
}

static void dump_row(struct buffer *lines, struct span prefix, const struct detail_row *row) {
	buffer_append(lines, SPAN("PREFIX "));
	buffer_append_escaped(lines, prefix);
	buffer_append_format(lines,
			     " get %" PRIu64 " hit %" PRIu64 " set %" PRIu64 " del %" PRIu64 "\r\n",
			     row->gets, row->hits, row->sets, row->deletes);
}

void detail_dump(struct detail *detail, struct buffer *lines) {
	pthread_mutex_lock(&detail->lock);
	for (size_t i = 0; i < detail->row_count; i++)
		dump_row(lines, prefix_of(&detail->rows[i]), &detail->rows[i]);
	if (detail->other.gets + detail->other.sets + detail->other.deletes > 0)
		dump_row(lines, SPAN("(other)"), &detail->other);
	pthread_mutex_unlock(&detail->lock);
	buffer_append(lines, SPAN("END\r\n"));
}
