// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/core/position.h"

#include "common/base/assertions.h"
#include "common/base/span.h"

#include <inttypes.h>

void position_copy(struct position *target, const struct position *source) {
	target->count = source->count;
	memmove(target->last, source->last, source->count * sizeof(struct commit_id));
}

// Where the partition's entry is, or would go.
static size_t index_of(const struct position *position, uint32_t partition) {
	size_t low = 0;
	for (size_t high = position->count; low < high;) {
		size_t middle = (low + high) / 2;
		if (position->last[middle].partition < partition)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct commit_id *position_find(const struct position *position, uint32_t partition) {
	size_t index = index_of(position, partition);
	const struct commit_id *entry = position->last + index;
	return index < position->count && entry->partition == partition ? entry : NULL;
}

bool position_set(struct position *position, struct commit_id commit) {
	size_t index = index_of(position, commit.partition);
	struct commit_id *entry = position->last + index;
	if (index == position->count || entry->partition != commit.partition) {
		if (position->count == POSITION_PARTITION_LIMIT)
			return false;
		memmove(entry + 1, entry, (position->count++ - index) * sizeof(commit));
	}
	*entry = commit;
	return true;
}

void position_set_all(struct position *position, const struct position *commits) {
	for (size_t i = 0; i < commits->count; i++)
		position_set(position, commits->last[i]);
}

void position_drop_reached(struct position *position, const struct position *reader) {
	size_t kept = 0;
	for (size_t i = 0; i < position->count; i++) {
		const struct commit_id *read = position_find(reader, position->last[i].partition);
		if (read == NULL || read->sequence < position->last[i].sequence)
			position->last[kept++] = position->last[i];
	}
	position->count = kept;
}

bool position_covers(const struct position *position, const struct position *target) {
	for (size_t i = 0; i < target->count; i++) {
		const struct commit_id *last = position_find(position, target->last[i].partition);
		if ((last != NULL ? last->sequence : 0) < target->last[i].sequence)
			return false;
	}
	return true;
}

struct position_text position_format(const struct position *position, enum source_kind kind) {
	struct position_text result = {""};
	struct buffer text = buffer_fixed(result.text, sizeof(result.text));
	for (size_t i = 0; i < position->count; i++) {
		const struct commit_id *last = &position->last[i];
		ASSERT(i == 0 || last[-1].partition < last->partition);
		buffer_append_format(&text, "%s%" PRIu32, i > 0 ? "," : "", last->partition);
		if (kind == SOURCE_MARIADB)
			buffer_append_format(&text, "-%" PRIu32 "-%" PRIu64, last->server_id,
					     last->sequence);
		else
			buffer_append_format(&text, ":%" PRIu64, last->sequence);
	}
	return result;
}

static bool take_number(struct span *text, struct span end, uint64_t limit, uint64_t *number) {
	return span_to_unsigned(span_take_until(text, end), number) && *number <= limit;
}

bool position_parse(struct position *position, enum source_kind kind, struct span text) {
	for (position->count = 0; text.length > 0;) {
		uint64_t partition, server_id = 0, sequence;
		bool is_valid =
			kind == SOURCE_MARIADB
				? take_number(&text, SPAN("-"), UINT32_MAX, &partition) &&
					  take_number(&text, SPAN("-"), UINT32_MAX, &server_id) &&
					  take_number(&text, SPAN(","), UINT64_MAX, &sequence)
				: take_number(&text, SPAN(":"), INT32_MAX, &partition) &&
					  take_number(&text, SPAN(","), INT64_MAX, &sequence);
		if (!is_valid || position_find(position, partition) != NULL ||
		    !position_set(position, (struct commit_id){partition, server_id, sequence}))
			return false;
	}
	return true;
}
