// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/core/position.h"

void position_copy(struct position *target, const struct position *source) {
	target->count = source->count;
	memmove(target->last, source->last, source->count * sizeof(struct commit_id));
}

void log_place_copy(struct log_place *target, const struct log_place *source) {
	position_copy(&target->position, &source->position);
	target->rereads = source->rereads;
	if (source->rereads)
		position_copy(&target->earlier, &source->earlier);
	target->mark = source->mark;
}

static int compare_partitions(const struct commit_id *left, const struct commit_id *right) {
	if (left->partition != right->partition)
		return left->partition < right->partition ? -1 : 1;
	return memcmp(&left->origin, &right->origin, sizeof(left->origin));
}

// The index of the first entry that sorts after the commit.
static size_t index_after(const struct position *position, const struct commit_id *commit) {
	size_t low = 0;
	for (size_t high = position->count; low < high;) {
		size_t middle = (low + high) / 2;
		int order = compare_partitions(&position->last[middle], commit);
		if (order < 0 || (order == 0 && position->last[middle].first <= commit->first))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

// The only entry that can hold the commit, or NULL.
static const struct commit_id *entry_for(const struct position *position,
					 const struct commit_id *commit) {
	size_t index = index_after(position, commit);
	return index > 0 && compare_partitions(&position->last[index - 1], commit) == 0
		       ? &position->last[index - 1]
		       : NULL;
}

const struct commit_id *position_find(const struct position *position, uint32_t partition) {
	return entry_for(position, &(struct commit_id){.partition = partition});
}

// Whether two entries become one. `left` does not sort after `right`.
static bool joins(const struct commit_id *left, const struct commit_id *right) {
	return compare_partitions(left, right) == 0 &&
	       (right->first == 0 || right->first - 1 <= left->sequence);
}

bool position_set(struct position *position, struct commit_id commit) {
	struct commit_id *entries = position->last;
	size_t end = index_after(position, &commit), start = end;
	if (start > 0 && joins(&entries[start - 1], &commit)) {
		commit.first = entries[--start].first;
		if (commit.first != 0)
			commit.sequence = MAX(commit.sequence, entries[start].sequence);
	}
	for (; end < position->count && joins(&commit, &entries[end]); end++)
		commit.sequence = MAX(commit.sequence, entries[end].sequence);
	if (start == end && position->count == POSITION_ENTRY_LIMIT)
		return false;
	if (start + 1 != end)
		memmove(entries + start + 1, entries + end,
			(position->count - end) * sizeof(commit));
	position->count = position->count + 1 + start - end;
	entries[start] = commit;
	return true;
}

void position_set_all(struct position *position, const struct position *commits) {
	for (size_t i = 0; i < commits->count; i++)
		position_set(position, commits->last[i]);
}

// Two of MariaDB's servers can each give out the same number in one domain.
bool position_has(const struct position *position, const struct commit_id *commit) {
	const struct commit_id *last = entry_for(position, commit);
	return last != NULL &&
	       (commit->sequence < last->sequence ||
		(commit->sequence == last->sequence && commit->server_id == last->server_id));
}

void position_drop_reached(struct position *position, const struct position *reader) {
	size_t kept = 0;
	for (size_t i = 0; i < position->count; i++) {
		const struct commit_id *read = entry_for(reader, &position->last[i]);
		if (read == NULL || read->sequence < position->last[i].sequence)
			position->last[kept++] = position->last[i];
	}
	position->count = kept;
}

bool position_covers(const struct position *position, const struct position *target) {
	for (size_t i = 0; i < target->count; i++) {
		const struct commit_id *last = entry_for(position, &target->last[i]);
		if ((last != NULL ? last->sequence : 0) < target->last[i].sequence)
			return false;
	}
	return true;
}
