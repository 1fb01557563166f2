// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/proto/answer.h"

#include "common/base/assertions.h"
#include "common/store/grace.h"

void answer_keys(struct reader *reader, struct span *keys, bool with_cas, size_t pause_bytes,
		 struct buffer *output) {
	// Offline, an item could be reused while its value is being copied (invariant 1).
	DEBUG_ASSERT(thread_is_online());
	struct lookups lookups;
	struct span rest = *keys;
	size_t count = span_take_words(&rest, lookups.keys, LOOKUP_BATCH);
	DEBUG_ASSERT(count > 0);
	reader_find_batch(reader, &lookups, count);

	const struct store *store = reader->store;
	struct buffer text = *output;
	size_t answered = 0;
	do {
		const struct item *item = lookups.items[answered];
		if (LIKELY(item != NULL)) {
			DEBUG_ASSERT(span_equal(item_key(item), lookups.keys[answered]));
			reply_value(&text, store, item, with_cas);
		}
	} while (++answered < count && text.length < pause_bytes && !text.overflowed);
	*output = text;

	reader_record_batch(reader, &lookups, answered);
	struct span last = lookups.keys[answered - 1];
	*keys = span_skip(*keys, (size_t)(last.data + last.length - keys->data));
}

bool answer_lease_get(struct reader *reader, struct span key, struct buffer *output) {
	uint64_t hash = store_hash(reader->store, key);
	struct lease_answer answer;
	if (item_has_meta_lease(reader_peek(reader, key, hash).item) ||
	    !reader_lease_get(reader, key, hash, &answer))
		return false;
	reply_lease(output, reader->store, key, answer);
	return true;
}

// Whether this client might be told W. An R that is a Unix time is read here as a very long time
// from now, which only sends the request to the control plane, where it is read properly.
static bool meta_may_win(const struct meta *meta, const struct meta_facts *facts,
			 const struct item *item) {
	bool refresh_is_due = meta_has(meta, 'R') && facts->deadline_s != DEADLINE_NEVER &&
			      facts->deadline_s < (int64_t)facts->now_s + meta->refresh_exptime;
	return !facts->already_won && (item_awaits_fill(item) || refresh_is_due);
}

bool answer_meta_get(struct reader *reader, const struct meta *meta, struct buffer *output) {
	if (meta_has(meta, 'T') || meta_has(meta, 'l'))
		return false;
	uint64_t hash = store_hash(reader->store, meta->key);
	struct index_match match = index_find(reader->store, meta->key, hash, KIND_VALUE);
	if (match.item == NULL || !reader_sees_live(reader, match.item)) {
		if (meta_has(meta, 'N'))
			return false;
		reader_count_miss(reader, meta->key, match.item);
		if (!meta_has(meta, 'q'))
			meta_reply_code(output, meta, "EN");
		return true;
	}
	struct meta_facts facts = meta_facts_of(reader, match.item);
	// A client of lease-get may have the lease, which is then in the key's guard.
	if (!facts.already_won && item_awaits_fill(match.item))
		facts.already_won = reader_sees_open_lease(
			reader, index_find(reader->store, meta->key, hash, KIND_GUARD).item);
	if (meta_may_win(meta, &facts, match.item))
		return false;
	facts.fetched_before = slot_mark(match.slot) & MARK_FETCHED;
	if (!meta_has(meta, 'u'))
		reader_mark(match.slot);
	reader_count_hit(reader, match.item);
	if (facts.already_won)
		COUNT(reader->counters, lease_waits);
	meta_reply_item(output, meta, &facts, reader->store, match.item);
	return true;
}

static bool answer_meta_line(struct reader *reader, const struct request *request,
			     struct buffer *output) {
	struct meta meta;
	const char *error = meta_parse(request, &meta);
	if (error == NULL)
		return answer_meta_get(reader, &meta, output);
	reply_line(output, error);
	return true;
}

static void answer_get(struct reader *reader, const struct request *request,
		       struct buffer *output) {
	for (struct span keys = request_keys(request); keys.length > 0 && !output->overflowed;)
		answer_keys(reader, &keys, request->command == COMMAND_GETS, SIZE_MAX, output);
	reply_end(output);
}

// mcrouter's metaget, which is not meta's mg. It reads the exptime as a Unix time, and 0 as none.
static void answer_metaget(struct reader *reader, struct span key, struct buffer *output) {
	const struct item *item = reader_peek(reader, key, store_hash(reader->store, key)).item;
	if (item != NULL) {
		int64_t ttl_s = reader_ttl_s(reader, item);
		buffer_append(output, SPAN("META "));
		buffer_append(output, key);
		buffer_append(output, SPAN(" age: unknown; exptime: "));
		buffer_append_unsigned(output,
				       ttl_s < 0 ? 0 : clock_wall_ms() / 1000 + (uint64_t)ttl_s);
		reply_line(output, "; from: unknown");
	}
	reply_end(output);
}

bool answer_request(struct reader *reader, const struct request *request, struct buffer *output) {
	switch (request->command) {
	case COMMAND_GET:
	case COMMAND_GETS:
		answer_get(reader, request, output);
		return true;
	case COMMAND_LEASE_GET:
		return answer_lease_get(reader, request->key, output);
	case COMMAND_META_GET:
		return answer_meta_line(reader, request, output);
	case COMMAND_METAGET:
		answer_metaget(reader, request->key, output);
		return true;
	case COMMAND_META_NOOP:
		reply_line(output, "MN");
		return true;
	case COMMAND_VERSION:
		reply_line(output, VERSION_LINE);
		return true;
	default:
		return false;
	}
}
