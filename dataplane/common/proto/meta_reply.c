// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/proto/meta.h"

#include "common/proto/reply.h"

struct meta_facts meta_facts_of(const struct reader *reader, const struct item *item) {
	uint8_t state = item_state(item);
	uint32_t deadline_s = item_deadline_s(item);
	return (struct meta_facts){
		.reported = UINT64_MAX,
		.cas = item_cas(reader->store, item),
		.client_flags = item_flags(item),
		.value_bytes = item_value_bytes(item),
		.version = item_number(item, SHAPE_VERSION),
		.now_s = reader->now_s,
		.deadline_s = deadline_s,
		.previous_deadline_s = deadline_s,
		.stale = state & STATE_STALE,
		.already_won = state & STATE_WON,
	};
}

static void append_number(struct buffer *output, char letter, uint64_t number) {
	buffer_append(output, (struct span){(char[]){' ', letter}, 2});
	buffer_append_unsigned(output, number);
}

static void append_ttl(struct buffer *output, uint32_t deadline_s, uint32_t now_s) {
	if (deadline_s == DEADLINE_NEVER)
		buffer_append(output, SPAN(" t-1"));
	else
		append_number(output, 't', deadline_s - MIN(deadline_s, now_s));
}

static void append_fact(struct buffer *output, char letter, const struct meta_facts *facts) {
	switch (letter) {
	case 'c':
		return append_number(output, letter, facts->cas);
	case 'f':
		return append_number(output, letter, facts->client_flags);
	case 'h':
		return append_number(output, letter, facts->fetched_before);
	case 'l':
		return append_number(output, letter, facts->idle_s);
	case 's':
		return append_number(output, letter, facts->value_bytes);
	case 'V':
		return append_number(output, letter, facts->version);
	default:
		return;
	}
}

static void append_key(struct buffer *output, const struct meta *meta) {
	buffer_append(output, SPAN(" k"));
	buffer_append(output, meta->written_key);
	if (meta_has(meta, 'b'))
		buffer_append(output, SPAN(" b"));
}

void meta_reply_flags(struct buffer *output, const struct meta *meta,
		      const struct meta_facts *facts) {
	uint32_t deadline_s = facts->previous_deadline_s;
	struct span rest = meta->flags;
	for (struct span flag; (flag = span_take_word(&rest)).length > 0;) {
		char letter = flag.data[0];
		bool reported = facts->reported & META_FLAG(letter);
		if (letter == 'O') {
			buffer_append(output, SPAN(" "));
			buffer_append(output, flag);
		} else if (letter == 'k') {
			append_key(output, meta);
		} else if (letter == 'T' || (letter == 'N' && facts->created)) {
			bool is_last = !facts->created ||
				       !meta_precedes(meta, letter, letter == 'T' ? 'N' : 'T');
			deadline_s = is_last ? facts->deadline_s : facts->interim_deadline_s;
		} else if (letter == 't' && reported) {
			append_ttl(output, deadline_s, facts->now_s);
		} else if (reported) {
			append_fact(output, letter, facts);
		}
	}
	if (facts->already_won)
		buffer_append(output, SPAN(" Z"));
	if (facts->stale)
		buffer_append(output, SPAN(" X"));
	if (facts->won)
		buffer_append(output, SPAN(" W"));
	buffer_append(output, SPAN("\r\n"));
}

void meta_reply_code(struct buffer *output, const struct meta *meta, const char *code) {
	buffer_append(output, span_of(code));
	meta_reply_flags(output, meta, &(struct meta_facts){0});
}

void meta_reply_item(struct buffer *output, const struct meta *meta, const struct meta_facts *facts,
		     const struct store *store, const struct item *item) {
	bool client_has_it = meta_has(meta, 'C') && meta->compare_cas == facts->cas;
	bool with_value = meta_has(meta, 'v') && !client_has_it;
	buffer_append(output, with_value ? SPAN("VA ") : SPAN("HD"));
	if (with_value)
		buffer_append_unsigned(output, facts->value_bytes);
	meta_reply_flags(output, meta, facts);
	if (with_value)
		reply_data(output, store, item);
}
