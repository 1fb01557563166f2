// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/item.h"

struct value_cursor value_cursor_start(const struct store *store, const struct item *item) {
	struct value_cursor cursor = {store, item_value_start(item), item->value_bytes, 0, NULL};
	if (item->shape & SHAPE_CHAINED) {
		size_t total = item_value_bytes(item);
		size_t first_bytes =
			store->geometry.link_bytes - (size_t)(cursor.data - (const char *)item);
		cursor.length = MIN(total, first_bytes);
		cursor.later_bytes = total - cursor.length;
		cursor.next_line = &item_chain(item)->first_line;
	}
	return cursor;
}

void value_cursor_advance(struct value_cursor *cursor, size_t count) {
	cursor->data += count;
	cursor->length -= count;
	if (cursor->length > 0 || cursor->later_bytes == 0)
		return;
	struct link *link = link_at(cursor->store, cursor->next_line);
	if (link == NULL)
		return;
	cursor->data = link->bytes;
	cursor->length =
		MIN(cursor->later_bytes, cursor->store->geometry.link_bytes - sizeof(*link));
	cursor->later_bytes -= cursor->length;
	cursor->next_line = &link->next_line;
}

void item_copy_chained_value(const struct store *store, const struct item *item, char *target) {
	struct value_cursor cursor = value_cursor_start(store, item);
	for (; cursor.length > 0; value_cursor_advance(&cursor, cursor.length))
		target = mempcpy(target, cursor.data, cursor.length);
	// If damage has cut the chain short, the rest of `target` still holds an earlier reply,
	// which must not go to this client (invariant 1).
	memset(target, 0, cursor.later_bytes);
}
