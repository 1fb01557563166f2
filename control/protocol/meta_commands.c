// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "protocol/meta_commands.h"

#include "cache/inspect.h"
#include "stats/slab_ids.h"

#include <inttypes.h>

// Answers with an error, and returns false, if the flags are wrong. ma has only one such error.
static bool read_flags(struct session *session, const struct request *request, struct meta *meta) {
	const char *error = meta_parse(request, meta);
	if (error != NULL)
		text_reject(session, request->command == COMMAND_META_ARITHMETIC
					     ? "CLIENT_ERROR invalid or duplicate flag"
					     : error);
	return error == NULL;
}

static struct optional flag_number(const struct meta *meta, char letter, uint64_t number) {
	return optional_if(meta_has(meta, letter), number);
}

static struct optional flag_deadline(const struct session *session, const struct meta *meta,
				     char letter) {
	int32_t exptime = letter == 'N' ? meta->create_exptime : meta->exptime;
	return flag_number(meta, letter, cache_deadline_s(session->worker, exptime));
}

// Flags act from left to right, so an item that N creates gets the TTL of whichever of N and T
// comes last. It has the other's in between, which a t that stands there reports.
static struct optional create_deadline(const struct session *session, const struct meta *meta) {
	return flag_deadline(session, meta, meta_precedes(meta, 'N', 'T') ? 'T' : 'N');
}

static uint32_t interim_deadline_s(const struct session *session, const struct meta *meta) {
	return (uint32_t)flag_deadline(session, meta, meta_precedes(meta, 'N', 'T') ? 'N' : 'T')
		.value;
}

static struct optional chosen_cas(const struct meta *meta) {
	return optional_if(meta->chosen_cas != 0, meta->chosen_cas);
}

static void meta_reply(struct session *session, const struct meta *meta,
		       const struct cache_result *result, const struct meta_facts *facts) {
	static const char *const codes[] = {
		[CACHE_OK] = "HD",
		[CACHE_NOT_FOUND] = "NF",
		[CACHE_NOT_STORED] = "NS",
		[CACHE_EXISTS] = "EX",
	};
	if (text_reply_failure(session, result) ||
	    (result->status == CACHE_OK && meta_has(meta, 'q')))
		return;
	buffer_append(session->output, span_of(codes[result->status]));
	meta_reply_flags(session->output, meta, facts);
}

static void meta_reply_fetched(struct session *session, const struct meta *meta,
			       const struct cache_result *result) {
	struct meta_facts facts = meta_facts_of(session->reader, meta, result->item);
	facts.previous_deadline_s = result->previous_deadline_s;
	facts.interim_deadline_s = interim_deadline_s(session, meta);
	facts.created = result->created;
	facts.fetched_before = result->fetched_before;
	facts.stale = result->stale;
	facts.won = result->won;
	facts.already_won = result->already_won;
	if (meta_has(meta, 'l'))
		facts.idle_s = cache_age_s(session->worker, result->item);
	meta_reply_item(session->output, meta, &facts, session->reader->store, result->item);
}

// A plain get sees the empty item that N creates. Over UDP without --udp-writes, that item lasts no
// longer than a lease, or a forged mg would be a way to write.
static struct optional placeholder_deadline(struct session *session, const struct meta *meta) {
	struct optional deadline_s = create_deadline(session, meta);
	uint64_t lease_s = cache_settings(session->service->cache)->lease_s;
	if (session->datagrams && !session->service->udp_writes)
		deadline_s.value = MIN(deadline_s.value, session->reader->now_s + lease_s);
	return deadline_s;
}

void meta_get(struct session *session, const struct request *request) {
	struct meta meta;
	if (!read_flags(session, request, &meta))
		return;
	const char *refusal =
		meta_has(&meta, 'T') ? session_check_access(session, ACCESS_WRITE) : NULL;
	if (refusal != NULL) {
		reply_line(session->output, refusal);
		return;
	}
	struct lookup lookup = lookup_of(session->reader, meta.key);
	if (answer_meta_get(session->reader, &meta, &lookup, session->output))
		return;
	struct fetch_request fetch = {
		.key = meta.key,
		.is_get = !meta_has(&meta, 'T'),
		.leave_unmarked = meta_has(&meta, 'u'),
		.may_win = true,
		.deadline_s = flag_deadline(session, &meta, 'T'),
		.create_deadline_s = placeholder_deadline(session, &meta),
		.refresh_before_s = {meta.refresh_exptime > 0,
				     cache_deadline_s(session->worker, meta.refresh_exptime)},
		.refresh_follows_touch = meta_precedes(&meta, 'T', 'R'),
		.chosen_cas = chosen_cas(&meta),
	};
	struct cache_result result = counted_fetch(session, &fetch);
	if (result.status == CACHE_OK)
		meta_reply_fetched(session, &meta, &result);
	else if (result.status == CACHE_REJECTED)
		text_reply_failure(session, &result);
	else if (!meta_has(&meta, 'q'))
		meta_reply_code(session->output, &meta, "EN");
}

// Reads M, and the flags C and N where that mode heeds them. False for an unknown mode.
static bool read_write_mode(const struct session *session, const struct meta *meta,
			    struct write_request *write) {
	switch (meta_has(meta, 'M') ? meta->mode : 'S') {
	case 'S':
	case 'R':
		write->compare_cas = flag_number(meta, 'C', meta->compare_cas);
		write->stale_if_older = write->compare_cas.given && meta_has(meta, 'I');
		write->mode =
			meta->mode == 'R' && !write->compare_cas.given ? WRITE_REPLACE : WRITE_SET;
		return true;
	case 'E':
		write->mode = WRITE_ADD;
		return true;
	case 'A':
	case 'P':
		write->mode = meta->mode == 'A' ? WRITE_APPEND : WRITE_PREPEND;
		write->compare_cas = optional_if(meta->compare_cas != 0, meta->compare_cas);
		write->create_if_absent = meta_has(meta, 'N');
		write->deadline_s = (uint32_t)flag_deadline(session, meta, 'N').value;
		return true;
	default:
		return false;
	}
}

void meta_set(struct session *session, const struct request *request) {
	struct meta meta;
	if (!read_flags(session, request, &meta))
		return;
	struct write_request write = {
		.key = meta.key,
		.flags = meta.client_flags,
		.deadline_s = cache_deadline_s(session->worker, meta.exptime),
		.chosen_cas = chosen_cas(&meta),
		.version = flag_number(&meta, 'V', meta.version),
		.always_replaces = true,
	};
	if (!read_write_mode(session, &meta, &write)) {
		text_reject(session, "CLIENT_ERROR invalid mode for ms M token");
		return;
	}
	if (!text_receive(session, request, &write, true))
		return;
	struct cache_result result = counted_write(session, &write);
	bool stored = result.status == CACHE_OK;
	struct meta_facts facts = {
		.reported = META_FLAG('c') | META_FLAG('s'),
		.cas = stored ? result.cas : 0,
		.value_bytes = stored ? item_value_bytes(result.item) : write.value.length,
	};
	meta_reply(session, &meta, &result, &facts);
}

void meta_delete(struct session *session, const struct request *request) {
	struct meta meta;
	if (!read_flags(session, request, &meta))
		return;
	struct delete_request delete = {
		.key = meta.key,
		.compare_cas = flag_number(&meta, 'C', meta.compare_cas),
		.chosen_cas = chosen_cas(&meta),
		.version = flag_number(&meta, 'V', meta.version),
		.deadline_s = flag_deadline(session, &meta, 'T'),
		.mark_stale = meta_has(&meta, 'I'),
		.empty_value = meta_has(&meta, 'x'),
		.flags = meta.client_flags,
	};
	struct cache_result result = counted_meta_delete(session, &delete);
	meta_reply(session, &meta, &result, &(struct meta_facts){0});
}

static void meta_reply_number(struct session *session, const struct meta *meta,
			      const struct cache_result *result) {
	struct meta_facts facts = {
		.reported = result->status == CACHE_OK ? META_FLAG('c') | META_FLAG('t') : 0,
		.cas = result->cas,
		.now_s = session->reader->now_s,
		.deadline_s = result->item != NULL ? item_deadline_s(result->item) : 0,
		.previous_deadline_s = result->previous_deadline_s,
		.interim_deadline_s = interim_deadline_s(session, meta),
		.created = result->created,
	};
	if (result->status != CACHE_OK || !meta_has(meta, 'v') || meta_has(meta, 'q')) {
		meta_reply(session, meta, result, &facts);
		return;
	}
	char digits[NUMBER_ROOM_BYTES];
	struct span number = {digits, (size_t)(put_number(digits, result->number) - digits)};
	buffer_append(session->output, SPAN("VA "));
	buffer_append_unsigned(session->output, number.length);
	meta_reply_flags(session->output, meta, &facts);
	buffer_append(session->output, number);
	buffer_append(session->output, SPAN("\r\n"));
}

void meta_arithmetic(struct session *session, const struct request *request) {
	struct meta meta;
	if (!read_flags(session, request, &meta))
		return;
	struct incr_decr_request change = {
		.key = meta.key,
		.delta = meta.delta,
		.decrement = meta.mode == 'D' || meta.mode == '-',
		.create_deadline_s = create_deadline(session, &meta),
		.initial = meta.initial,
		.deadline_s = flag_deadline(session, &meta, 'T'),
		.compare_cas = {meta.compare_cas != 0, meta.compare_cas},
		.chosen_cas = chosen_cas(&meta),
	};
	if (meta_has(&meta, 'M') && !change.decrement && meta.mode != 'I' && meta.mode != '+') {
		text_reject(session, "CLIENT_ERROR invalid mode for ma M token");
		return;
	}
	struct cache_result result = counted_incr_decr(session, &change);
	meta_reply_number(session, &meta, &result);
}

void meta_debug(struct session *session, const struct request *request) {
	struct meta meta;
	if (!read_flags(session, request, &meta))
		return;
	const struct store *store = session->reader->store;
	struct lookup lookup = lookup_of(session->reader, meta.key);
	COUNT(session->reader->counters, cmd_meta);
	if (lookup.item == NULL) {
		reply_line(session->output, "EN");
		return;
	}
	buffer_append(session->output, SPAN("ME "));
	buffer_append(session->output, meta.written_key);
	buffer_append_format(
		session->output,
		" exp=%" PRId64 " la=%" PRIu32 " cas=%" PRIu64 " fetch=%s cls=%u size=%zu\r\n",
		reader_ttl_s(session->reader, lookup.item),
		cache_age_s(session->worker, lookup.item), item_cas(store, lookup.item),
		slot_mark(lookup.match.slot) & MARK_FETCHED ? "yes" : "no",
		slab_id_of(cache_worker_cache(session->worker),
			   store_page_entry(store, lookup.item).use),
		item_total_bytes(lookup.item));
}

void meta_noop(struct session *session, const struct request *request) {
	session->replays_deletes |= span_starts_with(session->input, SPAN(REPLAYS_DELETES_REQUEST));
	answer_request(session->reader, request, session->output);
}
