// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/key_dump.h"

#include "stats/slab_ids.h"

#include <ctype.h>
#include <inttypes.h>
#include <resolv.h>

// The Unix time of an item's deadline.
static int64_t expiry_time(const struct key_dump *dump, const struct item *item, int64_t if_never) {
	if (item_deadline_s(item) == DEADLINE_NEVER)
		return if_never;
	uint64_t now_ms = cache_worker_reader(dump->worker)->now_ms;
	return (int64_t)((dump->wall_ms + item_deadline_s(item) * 1000ULL - now_ms + 500) / 1000);
}

// The binary protocol and meta's base64 allow any byte in a key, even one that would end a line.
static bool has_nul_or_any_of(struct span key, const char *bytes) {
	for (size_t i = 0; i < key.length; i++)
		if (strchr(bytes, key.data[i]) != NULL)
			return true;
	return false;
}

static unsigned slab_id(const struct key_dump *dump, unsigned class_number) {
	return slab_id_of(cache_worker_cache(dump->worker), class_number);
}

static void print_cachedump_line(struct key_dump *dump, const struct cache_walk_item *visited) {
	const struct item *item = visited->item;
	if (has_nul_or_any_of(item_key(item), "\n"))
		return;
	buffer_append_format(dump->lines, "ITEM %.*s [%" PRIu32 " b; %" PRId64 " s]\r\n",
			     SPAN_FORMAT(item_key(item)), item_value_bytes(item),
			     expiry_time(dump, item, 0));
	dump->lines_left--;
}

void append_percent_encoded(struct buffer *line, struct span key) {
	for (size_t i = 0; i < key.length; i++) {
		unsigned char byte = (unsigned char)key.data[i];
		const char *digits = "0123456789ABCDEF";
		char encoded[] = {'%', digits[byte >> 4], digits[byte & 15]};
		bool plain = isalnum(byte) || (byte != 0 && strchr("-._~", byte) != NULL);
		buffer_append(line, plain ? (struct span){&key.data[i], 1}
					  : (struct span){encoded, sizeof(encoded)});
	}
}

static void print_metadump_line(struct key_dump *dump, const struct cache_walk_item *visited) {
	const struct item *item = visited->item;
	struct buffer *lines = dump->lines;
	buffer_append(lines, SPAN("key="));
	append_percent_encoded(lines, item_key(item));
	buffer_append_format(lines,
			     " exp=%" PRId64 " la=%" PRIu64 " cas=%" PRIu64
			     " fetch=%s cls=%u size=%zu flags=%" PRIu64 "\n",
			     expiry_time(dump, item, -1),
			     dump->wall_ms / 1000 - cache_age_s(dump->worker, item),
			     item_cas(cache_store(cache_worker_cache(dump->worker)), item),
			     visited->fetched ? "yes" : "no", slab_id(dump, visited->class_number),
			     item_total_bytes(item), item_flags(item));
}

static void print_mgdump_line(struct key_dump *dump, const struct cache_walk_item *visited) {
	struct span key = item_key(visited->item);
	if (!has_nul_or_any_of(key, " \r\n")) {
		buffer_append_format(dump->lines, "mg %.*s\r\n", SPAN_FORMAT(key));
		return;
	}
	char base64[4 * howmany(KEY_LIMIT_BYTES, 3) + 1];
	b64_ntop((const unsigned char *)key.data, key.length, base64, sizeof(base64));
	buffer_append_format(dump->lines, "mg %s b\r\n", base64);
}

void key_dump_visit(void *context, const struct cache_walk_item *visited) {
	struct key_dump *dump = context;
	if (dump->lines_left == 0 || !dump->wanted[slab_id(dump, visited->class_number)])
		return;
	if (dump->format == DUMP_CACHEDUMP)
		print_cachedump_line(dump, visited);
	else if (dump->format == DUMP_METADUMP)
		print_metadump_line(dump, visited);
	else
		print_mgdump_line(dump, visited);
}

// memcdump asks for one slab id after another, and an empty one should not cost a whole walk.
static bool wants_any_value(const struct key_dump *dump, struct cache_worker *worker) {
	for (unsigned number = 1; number <= cache_class_count(cache_worker_cache(worker)); number++)
		if (dump->wanted[slab_id(dump, number)] &&
		    cache_class_report(worker, number).values > 0)
			return true;
	return false;
}

bool key_dump_begin_step(struct key_dump *dump, struct cache_worker *worker, struct buffer *lines) {
	bool is_first = dump->worker == NULL;
	dump->worker = worker;
	dump->lines = lines;
	dump->wall_ms = clock_wall_ms();
	return !is_first || wants_any_value(dump, worker);
}

static bool select_slab_id(struct key_dump *dump, struct span word) {
	uint64_t number;
	if (!span_to_unsigned(word, &number) || number >= DUMP_SLAB_IDS)
		return false;
	dump->wanted[number] = true;
	return true;
}

static bool select_slab_ids(struct key_dump *dump, struct span list) {
	if (span_equal(list, SPAN("all")) || span_equal(list, SPAN("hash"))) {
		memset(dump->wanted, true, sizeof(dump->wanted));
		return true;
	}
	for (const char *comma; list.length > 0 && (comma = memchr(list.data, ',', list.length));) {
		struct span word = {list.data, (size_t)(comma - list.data)};
		if (!select_slab_id(dump, word))
			return false;
		list = span_skip(list, word.length + 1);
	}
	return select_slab_id(dump, list);
}

bool key_dump_init(struct key_dump *dump, enum dump_format format, struct span arguments) {
	*dump = (struct key_dump){.format = format, .lines_left = UINT64_MAX};
	if (format != DUMP_CACHEDUMP)
		return select_slab_ids(dump, span_take_word(&arguments));
	uint64_t limit;
	if (!select_slab_id(dump, span_take_word(&arguments)) ||
	    !span_to_unsigned(span_take_word(&arguments), &limit))
		return false;
	if (limit != 0)
		dump->lines_left = limit;
	return true;
}
