// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/proto/reply.h"

char *put_long_number(char *target, uint64_t number) {
	return put_digits(put_number(target, number / EIGHT_DIGITS),
			  spread_digits(number % EIGHT_DIGITS), 0);
}

void reply_note_source(struct buffer *output, const struct item *item, size_t behind_bytes) {
	if (UNLIKELY(item->shape & SHAPE_CHAINED)) {
		output->source = item;
		output->source_offset = output->length - behind_bytes - item_value_bytes(item);
	}
}

void reply_commit_data(struct buffer *output, const char *end, const struct item *item) {
	reply_commit(output, end);
	reply_note_source(output, item, strlen("\r\n"));
}

void reply_value(struct buffer *output, const struct store *store, const struct item *item,
		 bool with_cas) {
	char *target = reply_reserve(output, item_value_bytes(item));
	if (LIKELY(target != NULL))
		reply_commit_data(output, put_hit(target, store, item, with_cas), item);
}

void reply_data(struct buffer *output, const struct store *store, const struct item *item) {
	char *target = reply_reserve(output, item_value_bytes(item));
	if (LIKELY(target != NULL))
		reply_commit_data(output, put_data(target, store, item_value_of(item)), item);
}

static void reply_lease_miss(struct buffer *output, const struct store *store, struct span key,
			     struct lease_answer answer) {
	buffer_append(output, SPAN("LVALUE "));
	buffer_append(output, key);
	reply_field(output, answer.token);
	if (answer.item == NULL) {
		buffer_append(output, SPAN(" 0 0\r\n\r\n"));
		return;
	}
	reply_field(output, item_flags(answer.item));
	reply_field(output, item_value_bytes(answer.item));
	buffer_append(output, SPAN("\r\n"));
	reply_data(output, store, answer.item);
}

void reply_lease(struct buffer *output, const struct store *store, struct span key,
		 struct lease_answer answer) {
	if (answer.token == 0)
		reply_value(output, store, answer.item, false);
	else
		reply_lease_miss(output, store, key, answer);
	reply_end(output);
}
