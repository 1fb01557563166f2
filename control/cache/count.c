// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// incr, decr and ma.

#include "cache/commit.h"
#include "cache/guard.h"

#include <ctype.h>

// Twenty digits, and room for the spaces that memcached allows around them.
#define NUMBER_LIMIT_BYTES 256

// As memcached reads it: white space, an optional plus, digits, then white space or the end.
static bool read_number(const struct store *store, const struct item *item, uint64_t *number) {
	char text[NUMBER_LIMIT_BYTES + 1] = {0};
	if (item_value_bytes(item) > NUMBER_LIMIT_BYTES)
		return false;
	item_copy_value(store, item, text);
	const char *digits = text + strspn(text, " \t\n\v\f\r");
	digits += *digits == '+';
	size_t count = strspn(digits, "0123456789");
	return span_to_unsigned((struct span){digits, count}, number) &&
	       (digits[count] == '\0' || isspace((unsigned char)digits[count]));
}

// A result shorter than `width` is padded with spaces, as memcached stores it.
static struct cache_result store_number(struct entry *entry, struct draft draft, uint64_t number,
					size_t width, bool keeps_deadline) {
	char storage[NUMBER_LIMIT_BYTES];
	memset(storage, ' ', width);
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	buffer_append_unsigned(&text, number);
	draft.before = (struct span){storage, MAX(text.length, width)};
	struct cache_result result = entry_commit(entry, &draft, keeps_deadline);
	result.number = number;
	return result;
}

static struct cache_result create_counter(struct entry *entry,
					  const struct incr_decr_request *request) {
	if (!request->create_deadline_s.given)
		return result_of(CACHE_NOT_FOUND);
	if (entry_bars_fill(entry, false))
		return result_of(CACHE_NOT_STORED);
	struct draft draft = {.deadline_s = (uint32_t)request->create_deadline_s.value,
			      .chosen_cas = request->chosen_cas};
	struct cache_result result = store_number(entry, draft, request->initial, 0, false);
	result.previous_deadline_s = DEADLINE_NEVER;
	result.created = true;
	return result;
}

static struct cache_result count_entry(struct entry *entry, const void *argument) {
	const struct incr_decr_request *request = argument;
	uint64_t number;
	if (entry->live == NULL)
		return create_counter(entry, request);
	// memcached objects to an empty value before it compares the CAS, and to others after.
	if (item_value_bytes(entry->live) == 0)
		return result_of(CACHE_NOT_NUMERIC);
	if (request->compare_cas.given && request->compare_cas.value != 0 &&
	    !entry_has_cas(entry, request->compare_cas.value))
		return result_of(CACHE_EXISTS);
	if (!read_number(entry->worker->reader.store, entry->live, &number))
		return result_of(CACHE_NOT_NUMERIC);
	number =
		request->decrement ? number - MIN(number, request->delta) : number + request->delta;
	struct draft draft = draft_like(entry->live);
	draft.copied = NULL;
	draft.chosen_cas = request->chosen_cas;
	if (request->deadline_s.given)
		draft.deadline_s = (uint32_t)request->deadline_s.value;
	// Counting is a use, although nobody reads the value.
	reader_mark(entry->value.slot);
	uint32_t previous_deadline_s = item_deadline_s(entry->live);
	struct cache_result result = store_number(
		entry, draft, number, item_value_bytes(entry->live), !request->deadline_s.given);
	result.previous_deadline_s = previous_deadline_s;
	return result;
}

struct cache_result cache_incr_decr(struct cache_worker *worker,
				    const struct incr_decr_request *request) {
	return entry_run(worker, request->key, count_entry, request);
}
