// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/proto/meta_reply.h"

void meta_reply_item(struct buffer *output, const struct meta *meta, const struct meta_facts *facts,
		     const struct store *store, const struct item *item) {
	bool with_value = meta_wants_value(meta, facts);
	char *target = reply_reserve(output, with_value ? facts->value_bytes : 0);
	if (target == NULL)
		return;
	reply_commit(output,
		     put_meta_line(target, meta, facts, item_value_bytes(item), with_value));
	if (with_value)
		reply_data(output, store, item);
}

void meta_reply_key(struct buffer *output, const struct meta *meta) {
	char *target = reply_reserve(output, 0);
	if (target != NULL)
		reply_commit(output, put_key_flag(target, meta));
}

void meta_reply_flags(struct buffer *output, const struct meta *meta,
		      const struct meta_facts *facts) {
	char *target = reply_reserve(output, 0);
	if (target != NULL)
		reply_commit(output, put_meta_flags(target, meta, facts));
}

void meta_reply_code(struct buffer *output, const struct meta *meta, const char *code) {
	buffer_append(output, span_of(code));
	meta_reply_flags(output, meta, &(struct meta_facts){0});
}
