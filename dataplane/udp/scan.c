// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The second stage: the commands and the keys of each request.
//
// This recognises every well-formed get, gets, lease-get and mg, two blocks of text at a time. Any
// other line is left to request_parse(), which has the other commands and all the errors.

#include "udp/stages.h"

#define SEARCH_BYTES (2 * (size_t)BLOCK_BYTES)
_Static_assert(SEARCH_BYTES <= FRAME_SLACK_BYTES, "a search may start at a request's last byte");

// Where the next read and the next key go.
struct cursor {
	struct read *read;
	struct lookup *lookup;
};

static inline uint32_t find_word_ends(const char *text, size_t offset) {
	byte_block bytes = block_at(text, offset);
	return block_mask(block_equal(bytes, ' ') | block_equal(bytes, '\n')) << offset;
}

// The next two are for text that is sure to have a line feed. Most keys end within two blocks, and
// the rest of most lines within one.

static inline const char *find_word_end(const char *text) {
	for (;; text += SEARCH_BYTES) {
		uint32_t found = find_word_ends(text, 0) | find_word_ends(text, BLOCK_BYTES);
		if (LIKELY(found != 0))
			return text + __builtin_ctz(found);
	}
}

static inline const char *find_line_feed(const char *text) {
	for (;; text += BLOCK_BYTES) {
		uint32_t found = block_mask(block_equal(block_at(text, 0), '\n'));
		if (LIKELY(found != 0))
			return text + __builtin_ctz(found);
	}
}

static inline struct span text_between(const char *start, const char *end) {
	return (struct span){start, (size_t)(end - start)};
}

static inline const char *end_of_line(const char *line_feed) {
	return LIKELY(line_feed[-1] == '\r') ? line_feed - 1 : line_feed;
}

static inline bool is_key(struct span word) {
	return word.length > 0 && word.length <= KEY_LIMIT_BYTES;
}

// The next two take a line that starts with `name`, which ends in a space. They return where the
// next line starts, or NULL if this one is not well-formed.

static inline const char *scan_keys(struct cursor *cursor, const char *line, struct span name,
				    enum read_kind kind) {
	struct lookup *lookup = cursor->lookup;
	const char *end = line + name.length - 1;
	struct span word;
	for (;;) {
		const char *start = end + 1;
		end = find_word_end(start);
		if (*end == '\n') {
			word = text_between(start, end_of_line(end));
			break;
		}
		word = text_between(start, end);
		if (LIKELY(is_key(word)))
			lookup++->key = word;
		else if (word.length > 0)
			return NULL;
	}
	if (LIKELY(is_key(word)))
		lookup++->key = word;
	else if (word.length > 0 || lookup == cursor->lookup)
		return NULL;
	cursor->read->kind = kind;
	cursor->read++->lookups_end = cursor->lookup = lookup;
	return end + 1;
}

static inline const char *scan_key(struct cursor *cursor, const char *line, struct span name,
				   enum read_kind kind) {
	const char *start = line + name.length;
	while (UNLIKELY(*start == ' '))
		start++;
	const char *key_end = find_word_end(start);
	const char *line_feed = find_line_feed(key_end);
	const char *end = end_of_line(line_feed);
	struct span key = text_between(start, MIN(key_end, end));
	if (UNLIKELY(!is_key(key) || text_between(line, line_feed).length >= LINE_LIMIT_BYTES))
		return NULL;
	cursor->lookup++->key = key;
	*cursor->read++ =
		(struct read){kind, cursor->lookup, text_between(key.data + key.length, end)};
	return line_feed + 1;
}

// This may read past a short line, and into its frame's slack. Such a line cannot match, since its
// line feed differs from the byte of `start` in that place.
static inline bool line_starts_with(const char *line, struct span start) {
	return memcmp(line, start.data, start.length) == 0;
}

static inline const char *scan_line(struct cursor *cursor, const char *line) {
	if (LIKELY(line_starts_with(line, SPAN("get "))))
		return scan_keys(cursor, line, SPAN("get "), READ_GET);
	if (line_starts_with(line, SPAN("mg ")))
		return scan_key(cursor, line, SPAN("mg "), READ_META_GET);
	if (line_starts_with(line, SPAN("gets ")))
		return scan_keys(cursor, line, SPAN("gets "), READ_GETS);
	if (line_starts_with(line, SPAN("lease-get ")))
		return scan_key(cursor, line, SPAN("lease-get "), READ_LEASE_GET);
	if (!line_starts_with(line, SPAN("mn\r\n")))
		return NULL;
	*cursor->read++ = (struct read){READ_META_NOOP, .lookups_end = cursor->lookup};
	return line + strlen("mn\r\n");
}

// Where the next line starts, after a request that scan_line() does not know. NULL where the
// datagram is to be read no further: at a line that is unfinished, or that could be a reply.
static __attribute__((noinline)) const char *skip_request(struct span rest) {
	struct request request;
	enum parse_status status = request_parse(rest, &request);
	if (!request_may_start(rest) || status == PARSE_INCOMPLETE)
		return NULL;
	if (status == PARSE_OVERSIZE)
		return rest.data + rest.length;
	return rest.data + MIN(rest.length, request.line_bytes + request.body_bytes);
}

// An admitted request starts with a whole line, so it has at least one read.
static inline void scan_lines(struct cursor *cursor, struct span body) {
	const char *line = body.data, *end = body.data + body.length, *whole_lines_end = end;
	while (UNLIKELY(whole_lines_end[-1] != '\n'))
		whole_lines_end--;
	do {
		const char *next = LIKELY(line < whole_lines_end) ? scan_line(cursor, line) : NULL;
		if (UNLIKELY(next == NULL)) {
			struct span rest = text_between(line, end);
			if ((next = skip_request(rest)) == NULL)
				return;
			*cursor->read++ = (struct read){READ_OTHER, cursor->lookup, rest};
		}
		line = next;
	} while (line < end);
}

HOT_LOOP struct batch stage_scan(struct responder *responder, struct batch admitted) {
	const struct udp_acl *acl = &responder->service->acl;
	struct cursor cursor = {responder->memory->reads, responder->memory->lookups};
	struct exchange *exchange = admitted.first;
	size_t bytes_read = 0;
	do {
		struct span body = exchange->body;
		if (UNLIKELY(udp_acl_has_too_many_keys(acl, body)))
			*cursor.read++ =
				(struct read){READ_TOO_MANY_KEYS, .lookups_end = cursor.lookup};
		else if (UNLIKELY(udp_body_is_binary(body)))
			*cursor.read++ = (struct read){READ_BINARY, .lookups_end = cursor.lookup};
		else
			scan_lines(&cursor, body);
		exchange->reads_end = cursor.read;
		bytes_read += body.length;
	} while (++exchange < admitted.end && bytes_read < BATCH_BYTES);
	COUNT_MANY(responder->reader.counters, udp_bytes_read, bytes_read);
	return (struct batch){admitted.first, exchange};
}
