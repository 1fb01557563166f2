// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats cachedump`, `lru_crawler metadump` and `mgdump`: a line for each key, in memcached's
// words.

#include "stats/slab_ids.h"
#include "stats/state.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <resolv.h>

#define STEP_BYTES (16 * KIBIBYTE)
// Tools ask for every class that some memcached might have. Those that we lack are empty.
#define CLASS_NUMBERS 256

struct dump {
	struct report report;
	bool wanted[CLASS_NUMBERS]; // by slab id
	uint64_t lines_left;
	void (*print)(struct dump *dump, const struct cache_sighting *sighting);
	const struct report_turn *turn; // the one in progress
	uint64_t wall_ms; // as of that turn
};

// The Unix time of an item's deadline.
static int64_t expiry_time(const struct dump *dump, const struct item *item, int64_t if_never) {
	if (item_deadline_s(item) == DEADLINE_NEVER)
		return if_never;
	uint64_t now_ms = cache_worker_reader(dump->turn->worker)->now_ms;
	return (int64_t)((dump->wall_ms + item_deadline_s(item) * 1000ULL - now_ms + 500) / 1000);
}

// The binary protocol and meta's base64 allow any byte in a key.
static bool has_nul_or_any_of(struct span key, const char *bytes) {
	for (size_t i = 0; i < key.length; i++)
		if (strchr(bytes, key.data[i]) != NULL)
			return true;
	return false;
}

static unsigned slab_id(const struct dump *dump, unsigned class_number) {
	return slab_id_of(dump->report.reports->cache, class_number);
}

static void print_cachedump_line(struct dump *dump, const struct cache_sighting *sighting) {
	const struct item *item = sighting->item;
	if (has_nul_or_any_of(item_key(item), "\n"))
		return;
	buffer_append_format(dump->turn->lines, "ITEM %.*s [%" PRIu32 " b; %" PRId64 " s]\r\n",
			     SPAN_FORMAT(item_key(item)), item_value_bytes(item),
			     expiry_time(dump, item, 0));
	dump->lines_left--;
}

static void append_percent_encoded(struct buffer *line, struct span key) {
	for (size_t i = 0; i < key.length; i++) {
		unsigned char byte = (unsigned char)key.data[i];
		const char *digits = "0123456789ABCDEF";
		char encoded[] = {'%', digits[byte >> 4], digits[byte & 15]};
		bool plain = isalnum(byte) || (byte != 0 && strchr("-._~", byte) != NULL);
		buffer_append(line, plain ? (struct span){&key.data[i], 1}
					  : (struct span){encoded, sizeof(encoded)});
	}
}

static void print_metadump_line(struct dump *dump, const struct cache_sighting *sighting) {
	const struct item *item = sighting->item;
	struct cache_worker *worker = dump->turn->worker;
	struct buffer *lines = dump->turn->lines;
	buffer_append(lines, SPAN("key="));
	append_percent_encoded(lines, item_key(item));
	buffer_append_format(
		lines,
		" exp=%" PRId64 " la=%" PRIu64 " cas=%" PRIu64
		" fetch=%s cls=%u size=%zu flags=%" PRIu64 "\n",
		expiry_time(dump, item, -1), dump->wall_ms / 1000 - cache_age_s(worker, item),
		item_cas(cache_store(dump->report.reports->cache), item),
		sighting->fetched ? "yes" : "no", slab_id(dump, sighting->class_number),
		item_total_bytes(item), item_flags(item));
}

static void print_mgdump_line(struct dump *dump, const struct cache_sighting *sighting) {
	struct span key = item_key(sighting->item);
	if (!has_nul_or_any_of(key, " \r\n")) {
		buffer_append_format(dump->turn->lines, "mg %.*s\r\n", SPAN_FORMAT(key));
		return;
	}
	char base64[4 * howmany(KEY_LIMIT_BYTES, 3) + 1];
	b64_ntop((const unsigned char *)key.data, key.length, base64, sizeof(base64));
	buffer_append_format(dump->turn->lines, "mg %s b\r\n", base64);
}

static void visit_item(void *context, const struct cache_sighting *sighting) {
	struct dump *dump = context;
	if (dump->lines_left > 0 && dump->wanted[slab_id(dump, sighting->class_number)])
		dump->print(dump, sighting);
}

// memcdump asks for each class in turn, and the empty ones should not each cost a walk.
static bool wants_any_value(const struct dump *dump, struct cache_worker *worker) {
	for (unsigned number = 1; number <= cache_class_count(cache_worker_cache(worker)); number++)
		if (dump->wanted[slab_id(dump, number)] &&
		    cache_class_report(worker, number).values > 0)
			return true;
	return false;
}

static bool is_complete(const struct dump *dump) {
	return dump->report.cursor.finished || dump->lines_left == 0;
}

static bool dump_step(struct report *report, const struct report_turn *turn) {
	struct dump *dump = (struct dump *)report;
	if (dump->turn == NULL && !wants_any_value(dump, turn->worker))
		return true;
	dump->turn = turn;
	dump->wall_ms = clock_wall_ms();
	size_t full = turn->lines->length + STEP_BYTES;
	for (size_t i = 0;
	     i < REPORT_STEP_BUCKETS && turn->lines->length < full && !is_complete(dump); i++)
		cache_walk_step(turn->worker, &report->cursor, visit_item, dump);
	return is_complete(dump);
}

static int open_dump(struct reports *reports, struct dump *plan, struct report **report) {
	int status = report_create(reports, sizeof(*plan), dump_step, report);
	if (status == 0) {
		plan->report = **report;
		*(struct dump *)*report = *plan;
	}
	return status;
}

static bool want_class(struct dump *plan, struct span word) {
	uint64_t number;
	if (!span_to_unsigned(word, &number) || number >= CLASS_NUMBERS)
		return false;
	plan->wanted[number] = true;
	return true;
}

static bool want_classes(struct dump *plan, struct span list) {
	if (span_equal(list, SPAN("all")) || span_equal(list, SPAN("hash"))) {
		memset(plan->wanted, true, sizeof(plan->wanted));
		return true;
	}
	for (const char *comma; list.length > 0 && (comma = memchr(list.data, ',', list.length));) {
		struct span word = {list.data, (size_t)(comma - list.data)};
		if (!want_class(plan, word))
			return false;
		list = span_skip(list, word.length + 1);
	}
	return want_class(plan, list);
}

int report_open_cachedump(struct reports *reports, struct span arguments, struct report **report) {
	struct dump plan = {.print = print_cachedump_line};
	if (!want_class(&plan, span_take_word(&arguments)) ||
	    !span_to_unsigned(span_take_word(&arguments), &plan.lines_left))
		return -EINVAL;
	if (plan.lines_left == 0)
		plan.lines_left = UINT64_MAX;
	return open_dump(reports, &plan, report);
}

int report_open_metadump(struct reports *reports, struct span arguments, struct report **report) {
	struct dump plan = {.print = print_metadump_line, .lines_left = UINT64_MAX};
	return want_classes(&plan, span_take_word(&arguments)) ? open_dump(reports, &plan, report)
							       : -EINVAL;
}

int report_open_mgdump(struct reports *reports, struct span arguments, struct report **report) {
	struct dump plan = {.print = print_mgdump_line, .lines_left = UINT64_MAX};
	return want_classes(&plan, span_take_word(&arguments)) ? open_dump(reports, &plan, report)
							       : -EINVAL;
}

const char *report_last_line(const struct report *report) {
	bool is_mgdump = report->step == dump_step &&
			 ((const struct dump *)report)->print == print_mgdump_line;
	return is_mgdump ? "EN" : "END";
}
