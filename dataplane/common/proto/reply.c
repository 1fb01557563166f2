// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/proto/reply.h"

void reply_data(struct buffer *output, const struct store *store, const struct item *item) {
	size_t value_bytes = item_value_bytes(item);
	char *target = buffer_extend(output, value_bytes + 2);
	if (target == NULL)
		return;
	put_bytes(put_value(output, target, store, item), SPAN("\r\n"));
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
