// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/proto/reply.h"

void reply_bare_value(struct buffer *output, const struct store *store, const struct item *item) {
	size_t value_bytes = item_value_bytes(item);
	char *target = buffer_extend(output, value_bytes);
	if (UNLIKELY(target == NULL))
		return;
	if (LIKELY(output->least_gap_bytes == 0 || value_bytes < output->least_gap_bytes))
		return item_copy_value(store, item, target);
	reply_fill_gap(output, store);
	output->gap_source = item;
	output->gap_offset = (size_t)(target - output->data);
}

void reply_data(struct buffer *output, const struct store *store, const struct item *item) {
	reply_bare_value(output, store, item);
	buffer_append(output, SPAN("\r\n"));
}

void reply_value(struct buffer *output, const struct store *store, const struct item *item,
		 bool with_cas) {
	size_t value_bytes = item_value_bytes(item);
	char *target = reply_reserve(output, value_bytes);
	if (UNLIKELY(target == NULL))
		return;
	reply_commit(output, put_hit_line(target, store, item, value_bytes, with_cas));
	reply_data(output, store, item);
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
