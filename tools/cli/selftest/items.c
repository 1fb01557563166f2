// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// There are three kinds of item: one for each length of key, one for each of a range of lengths of
// a hit, and leases. A long text is a series of pieces of the first or the second kind.

#include "cli/selftest/items.h"

#include "common/base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

// Where the numbers of each kind start. Those of the first kind are the keys' lengths.
#define NEVER_STORED_NUMBER 0
#define FIRST_HIT_NUMBER 0x1000
#define FIRST_LEASE_NUMBER 0x10000

#define HIT_LENGTH_COUNT 256
// One more hit is this long, so that a long reply takes few keys.
#define LONG_HIT_BYTES 2000
#define OPAQUE_LIMIT_BYTES 31

#define LENGTH_OF(literal) (sizeof(literal) - 1)
#define PRESENCE_OVERHEAD_BYTES LENGTH_OF("mg \r\n")

static uint32_t least_key_bytes(const struct items *items) {
	return (uint32_t)items->pipeline.prefix.length + KEY_DIGITS;
}

static size_t least_hit_bytes(const struct items *items) {
	return least_key_bytes(items) + LENGTH_OF("VALUE  0 0\r\n\r\n");
}

static struct entry entry_of_key(size_t key_bytes) {
	return (struct entry){key_bytes, (uint32_t)key_bytes, 1};
}

// The item whose hit has this length. Where a value's length gains a digit, no value fits, and the
// key is a byte longer.
static struct entry entry_of_hit(const struct items *items, size_t hit_bytes) {
	uint32_t spare = (uint32_t)(hit_bytes - least_hit_bytes(items)), value_bytes = spare;
	while (value_bytes + (uint32_t)snprintf(NULL, 0, "%u", value_bytes) - 1 > spare)
		value_bytes--;
	spare -= value_bytes + (uint32_t)snprintf(NULL, 0, "%u", value_bytes) - 1;
	return (struct entry){FIRST_HIT_NUMBER + hit_bytes, least_key_bytes(items) + spare,
			      value_bytes};
}

static struct entry entry_without_value(const struct items *items, uint64_t number) {
	return (struct entry){number, least_key_bytes(items), 0};
}

static struct entry entry_of_plain_get(const struct items *items) {
	return entry_of_hit(items, least_hit_bytes(items) + 32);
}

int items_open(struct items *items, const char *server,
	       const struct credential_settings *credentials, const char *prefix, uint64_t ttl_s,
	       struct error *error) {
	if (strlen(prefix) > ITEMS_PREFIX_LIMIT_BYTES || strpbrk(prefix, " \r\n") != NULL)
		return error_set(error, -EINVAL,
				 "--prefix takes up to %d bytes with no space or line end",
				 ITEMS_PREFIX_LIMIT_BYTES);
	// The random word keeps two tests of one server apart.
	uint64_t seed = clock_read_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 32;
	snprintf(items->prefix, sizeof(items->prefix), "%s%08" PRIx32 ":", prefix,
		 (uint32_t)random_next(&seed));
	int status = pipeline_open(&items->pipeline, server, credentials, span_of(items->prefix),
				   NULL, error);
	items->pipeline.ttl_s = ttl_s;
	return status;
}

static int act_on_stored(struct items *items, enum action action, struct error *error) {
	struct pipeline *pipeline = &items->pipeline;
	int status = pipeline_add(pipeline, action, entry_of_hit(items, LONG_HIT_BYTES), error);
	for (size_t i = 0; i < HIT_LENGTH_COUNT && status == 0; i++)
		status = pipeline_add(pipeline, action,
				      entry_of_hit(items, least_hit_bytes(items) + i), error);
	for (size_t bytes = least_key_bytes(items); bytes <= KEY_LIMIT_BYTES && status == 0;
	     bytes++)
		status = pipeline_add(pipeline, action, entry_of_key(bytes), error);
	return status < 0 ? status : pipeline_flush(pipeline, error);
}

int items_store(struct items *items, struct error *error) {
	int status = act_on_stored(items, ACTION_WRITE, error);
	if (status == 0 && items->pipeline.counts.refused > 0)
		return error_set(error, -ENOSPC,
				 "%s; give a --prefix that belongs to a pool with room",
				 items->pipeline.refusal.text);
	return status;
}

int items_count_missing(struct items *items, uint64_t *count, struct error *error) {
	int status = act_on_stored(items, ACTION_READ, error);
	*count = items->pipeline.counts.reads - items->pipeline.counts.hits;
	return status;
}

int items_delete_one(struct items *items, struct error *error) {
	int status =
		pipeline_add(&items->pipeline, ACTION_DELETE, entry_of_plain_get(items), error);
	return status < 0 ? status : pipeline_flush(&items->pipeline, error);
}

int items_delete_all(struct items *items, struct error *error) {
	struct dataset leases = {.sizes = SIZES_FIXED, .key_bytes = least_key_bytes(items)};
	int status = act_on_stored(items, ACTION_DELETE, error);
	return status < 0 ? status
			  : pipeline_run_range(&items->pipeline, ACTION_DELETE, &leases,
					       FIRST_LEASE_NUMBER,
					       FIRST_LEASE_NUMBER + items->lease_count, error);
}

// Appends a space and the item's key to the request. Returns the key, which is in `storage`.
static struct span ask_for(const struct items *items, struct entry entry,
			   char storage[KEY_LIMIT_BYTES], struct exchange_text *text) {
	struct span key = key_write(storage, items->pipeline.prefix, entry);
	buffer_append_format(&text->request, " %.*s", SPAN_FORMAT(key));
	text->key_count++;
	return key;
}

// A command of one key. `flags` starts with a space, unless it is empty.
static void add_command(const struct items *items, const char *verb, struct entry entry,
			const char *flags, const char *reply, struct exchange_text *text) {
	char storage[KEY_LIMIT_BYTES];
	buffer_append(&text->request, span_of(verb));
	ask_for(items, entry, storage, text);
	buffer_append_format(&text->request, "%s\r\n", flags);
	buffer_append_format(&text->reply, "%s\r\n", reply);
}

static void add_noop(size_t request_bytes, struct exchange_text *text) {
	buffer_append_format(&text->request, "mn%*s\r\n", (int)(request_bytes - LEAST_TEXT_BYTES),
			     "");
	buffer_append(&text->reply, SPAN("MN\r\n"));
}

// The longest piece that leaves nothing, or enough for another piece.
static size_t next_piece_bytes(size_t left, size_t least, size_t most) {
	return left <= most ? left : MIN(most, left - least);
}

// Every byte belongs to a command or a key, so a changed one changes the reply.
void compose_request(struct items *items, size_t length, struct exchange_text *text) {
	size_t least = least_key_bytes(items) + PRESENCE_OVERHEAD_BYTES;
	if (length < least) {
		add_noop(length, text);
		return;
	}
	for (size_t piece; length > 0; length -= piece) {
		piece = next_piece_bytes(length, least, KEY_LIMIT_BYTES + PRESENCE_OVERHEAD_BYTES);
		add_command(items, "mg", entry_of_key(piece - PRESENCE_OVERHEAD_BYTES), "", "HD",
			    text);
	}
}

static void add_hit(const struct items *items, struct entry entry, struct exchange_text *text) {
	char storage[KEY_LIMIT_BYTES];
	struct span key = ask_for(items, entry, storage, text);
	buffer_append_format(&text->reply, "VALUE %.*s 0 %u\r\n", SPAN_FORMAT(key),
			     entry.value_bytes);
	value_append(&text->reply, key, entry.value_bytes);
	buffer_append(&text->reply, SPAN("\r\n"));
}

static void add_get(const struct items *items, size_t hits_bytes, struct exchange_text *text) {
	size_t least = least_hit_bytes(items);
	buffer_append(&text->request, SPAN("get"));
	for (size_t piece; hits_bytes > 0; hits_bytes -= piece) {
		piece = hits_bytes >= LONG_HIT_BYTES + least
				? LONG_HIT_BYTES
				: next_piece_bytes(hits_bytes, least, least + HIT_LENGTH_COUNT - 1);
		add_hit(items, entry_of_hit(items, piece), text);
	}
	buffer_append(&text->request, SPAN("\r\n"));
	buffer_append(&text->reply, SPAN("END\r\n"));
}

// For a reply that is shorter than any hit. mg echoes an opaque token of any length up to a limit.
static void add_echo(const struct items *items, size_t length, struct exchange_text *text) {
	for (; length > LENGTH_OF("HD O\r\n") + OPAQUE_LIMIT_BYTES; length -= LEAST_TEXT_BYTES)
		add_noop(LEAST_TEXT_BYTES, text);
	char reply[] = "HD O0123456789abcdefghijklmnopqrstu";
	reply[length - LENGTH_OF("\r\n")] = '\0';
	add_command(items, "mg", entry_of_key(least_key_bytes(items)), reply + LENGTH_OF("HD"),
		    reply, text);
}

void compose_reply(struct items *items, size_t length, struct exchange_text *text) {
	size_t end_bytes = LENGTH_OF("END\r\n");
	if (length == end_bytes)
		add_command(items, "get", entry_without_value(items, NEVER_STORED_NUMBER), "",
			    "END", text);
	else if (length < least_hit_bytes(items) + end_bytes)
		add_echo(items, length, text);
	else
		add_get(items, length - end_bytes, text);
}

void compose_get(struct items *items, size_t length UNUSED, struct exchange_text *text) {
	add_get(items, entry_of_plain_get(items).number - FIRST_HIT_NUMBER, text);
}

void compose_deleted_get(struct items *items, size_t length UNUSED, struct exchange_text *text) {
	add_command(items, "get", entry_of_plain_get(items), "", "END", text);
}

// A lease is won only once, so a request that is sent again asks for another key.
void compose_lease(struct items *items, size_t length, struct exchange_text *text) {
	size_t start = text->request.length;
	add_command(items, "mg",
		    entry_without_value(items, FIRST_LEASE_NUMBER + items->lease_count++), " N10",
		    "HD W", text);
	size_t used = text->request.length - start;
	if (length >= used + LEAST_TEXT_BYTES)
		compose_request(items, length - used, text);
}
