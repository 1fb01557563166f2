// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Positions as each source's own tools write them. position.h has an example of each.

#include "sync/core/position.h"

#include <ctype.h>
#include <inttypes.h>
#include <uuid/uuid.h>

static void append_interval(struct buffer *text, const struct commit_id *entry) {
	char uuid[UUID_STR_LEN];
	const char *tag = entry->origin.tag;
	uuid_unparse_lower(entry->origin.uuid, uuid);
	buffer_append_format(text, "%s%s%.*s:%" PRIu64 "-%" PRIu64, uuid, *tag != '\0' ? ":" : "",
			     (int)sizeof(entry->origin.tag), tag, entry->first, entry->sequence);
}

struct position_text position_format(const struct position *position, enum source_kind kind) {
	struct position_text result = {""};
	struct buffer text = buffer_fixed(result.text, sizeof(result.text));
	for (size_t i = 0; i < position->count; i++) {
		const struct commit_id *last = &position->last[i];
		buffer_append(&text, i > 0 ? SPAN(",") : SPAN(""));
		if (kind == SOURCE_MARIADB)
			buffer_append_format(&text, "%" PRIu32 "-%" PRIu32 "-%" PRIu64,
					     last->partition, last->server_id, last->sequence);
		else if (kind == SOURCE_MYSQL)
			append_interval(&text, last);
		else if (kind == SOURCE_POSTGRESQL)
			buffer_append_format(&text, "%" PRIX32 "/%" PRIX32,
					     (uint32_t)(last->sequence >> 32),
					     (uint32_t)last->sequence);
		else
			buffer_append_format(&text, "%" PRIu32 ":%" PRIu64, last->partition,
					     last->sequence);
	}
	return result;
}

static bool take_number(struct span *text, struct span end, uint64_t limit, uint64_t *number) {
	return span_to_unsigned(span_take_until(text, end), number) && *number <= limit;
}

static bool add_partition(struct position *position, struct commit_id last) {
	return position_find(position, last.partition) == NULL && position_set(position, last);
}

static bool parse_gtid(struct position *position, struct span text) {
	uint64_t domain, server_id, sequence;
	return take_number(&text, SPAN("-"), UINT32_MAX, &domain) &&
	       take_number(&text, SPAN("-"), UINT32_MAX, &server_id) &&
	       span_to_unsigned(text, &sequence) &&
	       add_partition(position, (struct commit_id){.partition = (uint32_t)domain,
							  .server_id = (uint32_t)server_id,
							  .sequence = sequence});
}

static bool parse_offset(struct position *position, struct span text) {
	uint64_t partition, offset;
	return take_number(&text, SPAN(":"), INT32_MAX, &partition) &&
	       take_number(&text, SPAN(","), INT64_MAX, &offset) &&
	       add_partition(position, (struct commit_id){.partition = (uint32_t)partition,
							  .sequence = offset});
}

static bool parse_half_lsn(struct span text, uint64_t *lsn) {
	for (size_t i = 0; i < text.length; i++) {
		int digit = tolower((unsigned char)text.data[i]);
		if (!isxdigit(digit))
			return false;
		*lsn |= (uint64_t)(isdigit(digit) ? digit - '0' : digit - 'a' + 10)
			<< 4 * (text.length - 1 - i) % 32;
	}
	return text.length >= 1 && text.length <= 8;
}

static bool parse_lsn(struct position *position, struct span text) {
	uint64_t high = 0, low = 0;
	return parse_half_lsn(span_take_until(&text, SPAN("/")), &high) &&
	       parse_half_lsn(text, &low) &&
	       add_partition(position, (struct commit_id){.sequence = high << 32 | low});
}

static bool parse_interval(struct position *position, struct commit_id entry, struct span text) {
	bool is_one = memchr(text.data, '-', text.length) == NULL;
	if (!take_number(&text, SPAN("-"), INT64_MAX, &entry.first))
		return false;
	entry.sequence = entry.first;
	return (is_one || take_number(&text, SPAN(","), INT64_MAX, &entry.sequence)) &&
	       entry.first > 0 && entry.first <= entry.sequence && position_set(position, entry);
}

// As in "UUID:1-5:7:TAG:1-2". The server puts a line feed after each comma.
static bool parse_uuid_set(struct position *position, struct span text) {
	struct commit_id entry = {0};
	text = span_skip(text, span_starts_with(text, SPAN("\n")));
	struct span uuid = span_take_until(&text, SPAN(":"));
	if (text.length == 0 ||
	    uuid_parse_range(uuid.data, uuid.data + uuid.length, entry.origin.uuid) < 0)
		return false;
	while (text.length > 0) {
		struct span part = span_take_until(&text, SPAN(":"));
		if (part.length == 0 || isdigit((unsigned char)part.data[0])) {
			if (!parse_interval(position, entry, part))
				return false;
		} else if (part.length <= sizeof(entry.origin.tag) && text.length > 0) {
			memset(entry.origin.tag, 0, sizeof(entry.origin.tag));
			memcpy(entry.origin.tag, part.data, part.length);
		} else {
			return false;
		}
	}
	return true;
}

bool position_parse(struct position *position, enum source_kind kind, struct span text) {
	static bool (*const parsers[SOURCE_KINDS])(struct position *, struct span) = {
		[SOURCE_MARIADB] = parse_gtid,
		[SOURCE_MYSQL] = parse_uuid_set,
		[SOURCE_POSTGRESQL] = parse_lsn,
		[SOURCE_KAFKA] = parse_offset,
	};
	for (position->count = 0; text.length > 0;)
		if (!parsers[kind](position, span_take_until(&text, SPAN(","))))
			return false;
	return true;
}
