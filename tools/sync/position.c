// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/position.h"

#include <inttypes.h>

void position_copy(struct position *target, const struct position *source) {
	target->count = source->count;
	memmove(target->marks, source->marks, source->count * sizeof(struct mark));
}

bool position_equal(const struct position *left, const struct position *right) {
	return left->count == right->count &&
	       memcmp(left->marks, right->marks, left->count * sizeof(struct mark)) == 0;
}

// Where the lane is, or would go.
static size_t place_of(const struct position *position, uint32_t lane) {
	size_t low = 0;
	for (size_t high = position->count; low < high;) {
		size_t middle = (low + high) / 2;
		if (position->marks[middle].lane < lane)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct mark *position_find(const struct position *position, uint32_t lane) {
	size_t place = place_of(position, lane);
	return place < position->count && position->marks[place].lane == lane
		       ? &position->marks[place]
		       : NULL;
}

bool position_advance(struct position *position, struct mark mark) {
	size_t place = place_of(position, mark.lane);
	if (place == position->count || position->marks[place].lane != mark.lane) {
		if (position->count == POSITION_LANE_LIMIT)
			return false;
		memmove(position->marks + place + 1, position->marks + place,
			(position->count++ - place) * sizeof(mark));
	}
	position->marks[place] = mark;
	return true;
}

void position_forget(struct position *position, uint32_t lane) {
	if (position_find(position, lane) == NULL)
		return;
	size_t place = place_of(position, lane);
	memmove(position->marks + place, position->marks + place + 1,
		(--position->count - place) * sizeof(struct mark));
}

bool position_covers(const struct position *position, const struct position *target) {
	for (size_t i = 0; i < target->count; i++) {
		const struct mark *mark = position_find(position, target->marks[i].lane);
		if ((mark != NULL ? mark->sequence : 0) < target->marks[i].sequence)
			return false;
	}
	return true;
}

void position_format(const struct position *position, enum source_kind kind, struct buffer *text) {
	for (size_t i = 0; i < position->count; i++) {
		const struct mark *mark = &position->marks[i];
		buffer_append_format(text, "%s%" PRIu32, i > 0 ? "," : "", mark->lane);
		if (kind == SOURCE_MARIADB)
			buffer_append_format(text, "-%" PRIu32 "-%" PRIu64, mark->origin,
					     mark->sequence);
		else
			buffer_append_format(text, ":%" PRIu64, mark->sequence);
	}
}

// Takes a number, and the separator after it unless the text ends there.
static bool take_number(struct span *text, char separator, uint64_t limit, uint64_t *number) {
	const char *end = memchr(text->data, separator, text->length);
	struct span digits = {text->data, end != NULL ? (size_t)(end - text->data) : text->length};
	*text = span_skip(*text, digits.length + (end != NULL));
	return span_to_unsigned(digits, number) && *number <= limit;
}

bool position_parse(struct position *position, enum source_kind kind, struct span text) {
	bool is_gtid = kind == SOURCE_MARIADB;
	for (position->count = 0; text.length > 0;) {
		uint64_t lane, origin = 0, sequence;
		if (!take_number(&text, is_gtid ? '-' : ':', is_gtid ? UINT32_MAX : INT32_MAX,
				 &lane) ||
		    (is_gtid && !take_number(&text, '-', UINT32_MAX, &origin)) ||
		    !take_number(&text, ',', is_gtid ? UINT64_MAX : INT64_MAX, &sequence) ||
		    position_find(position, (uint32_t)lane) != NULL ||
		    !position_advance(position,
				      (struct mark){(uint32_t)lane, (uint32_t)origin, sequence}))
			return false;
	}
	return true;
}
