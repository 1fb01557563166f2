// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/proto/answer.h"

#include "common/base/assertions.h"
#include "common/store/grace.h"

void answer_keys(struct reader *reader, struct span *keys, bool with_cas, size_t pause_bytes,
		 struct buffer *output) {
	// Offline, an item could be reused while its value is being copied (invariant 1).
	DEBUG_ASSERT(thread_is_online());
	struct lookup lookups[LOOKUP_BATCH];
	size_t count = lookups_of_words(reader, *keys, lookups);
	DEBUG_ASSERT(count > 0);
	size_t answered = 0;
	do {
		const struct lookup *lookup = &lookups[answered];
		if (LIKELY(lookup->item != NULL)) {
			DEBUG_ASSERT(span_equal(item_key(lookup->item), lookup->key));
			reply_value(output, reader->store, lookup->item, with_cas);
		}
		lookup_record(reader, lookup);
	} while (++answered < count && output->length < pause_bytes && !output->overflowed);
	struct span last = lookups[answered - 1].key;
	*keys = span_skip(*keys, (size_t)(last.data + last.length - keys->data));
}

bool answer_lease_get(struct reader *reader, const struct lookup *lookup, struct buffer *output) {
	struct lease_answer answer;
	if (item_has_meta_lease(lookup->item) || !lookup_lease(reader, lookup, &answer))
		return false;
	reply_lease(output, reader->store, lookup->key, answer);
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

bool answer_meta_get(struct reader *reader, const struct meta *meta, const struct lookup *lookup,
		     struct buffer *output) {
	const struct item *item = lookup->item;
	if (meta_has(meta, 'T') || meta_has(meta, 'l') || (item == NULL && meta_has(meta, 'N')))
		return false;
	if (item == NULL) {
		lookup_record(reader, lookup);
		if (!meta_has(meta, 'q'))
			meta_reply_code(output, meta, "EN");
		return true;
	}
	struct meta_facts facts = meta_facts_of(reader, meta, item);
	// A client of lease-get may have the lease, which is then in the key's guard.
	if (!facts.already_won && item_awaits_fill(item))
		facts.already_won = lookup_has_open_lease(reader, lookup);
	if (meta_may_win(meta, &facts, item))
		return false;
	facts.fetched_before = slot_mark(lookup->match.slot) & MARK_FETCHED;
	if (!meta_has(meta, 'u'))
		reader_mark(lookup->match.slot);
	reader_count_hit(reader, item);
	access_note_hit(reader, lookup->hash, item);
	if (facts.already_won)
		COUNT(reader->counters, lease_waits);
	meta_reply_item(output, meta, &facts, reader->store, item);
	return true;
}

// mcrouter's metaget, which is not meta's mg. It reads the exptime as a Unix time, and 0 as none.
static void answer_metaget(struct reader *reader, struct span key, struct buffer *output) {
	const struct item *item = lookup_of(reader, key).item;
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
